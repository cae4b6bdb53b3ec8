using System.Collections.Generic;

namespace Paddock
{
    // Local mode's counters, labels, annotations and lists, within the limits of paddock.h.
    internal sealed partial class LocalBackend
    {
        const int MaxNames = 32, MaxNameBytes = 47, MaxListCapacity = 1000, SpaceBytes = 65536, EntryOverheadBytes = 3;

        readonly List<string> counterNames = new List<string>(), listNames = new List<string>();
        readonly long[] counts = new long[MaxNames], capacities = new long[MaxNames];
        readonly Entries[] texts = NewEntries(2), lists = NewEntries(MaxNames), listCapacities = NewEntries(MaxNames);
        int usedBytes;

        // Keys in the order in which they were last changed.
        sealed class Entries
        {
            public readonly List<string> Keys = new List<string>();
            public readonly Dictionary<string, string> Values = new Dictionary<string, string>();

            public string Key(int number) => number < Keys.Count ? Keys[number] : null;
            public string Value(string key) => Values.ContainsKey(key) ? Values[key] : null;
        }

        public int Counter(string name) => Number(counterNames, name);
        public int CounterSet(int counter, long count) => Store(counts, counter, count);
        public int CounterSetCapacity(int counter, long capacity) => Store(capacities, counter, capacity);
        public long CounterGet(int counter) { lock (Sync) return counts[counter]; }
        public long CounterCapacity(int counter) { lock (Sync) return capacities[counter]; }

        public long CounterAdd(int counter, long amount)
        {
            lock (Sync)
            {
                long sum = unchecked(counts[counter] + amount);
                return counts[counter] = sum >= 0 ? sum : amount < 0 ? 0 : long.MaxValue;
            }
        }

        public string TextGet(TextKind kind, string key) { lock (Sync) return texts[(int)kind].Value(key); }
        public string TextKey(TextKind kind, int number) { lock (Sync) return texts[(int)kind].Key(number); }

        public int TextSet(TextKind kind, string key, string value)
        {
            lock (Sync)
                return key == "" ? BadArgument : Set(texts[(int)kind], key, value);
        }

        public int List(string name) => Number(listNames, name);
        public int ListRemove(int list, string value) { lock (Sync) return Set(lists[list], value, null); }
        public int ListContains(int list, string value) { lock (Sync) return lists[list].Value(value) == null ? 0 : 1; }
        public int ListLength(int list) { lock (Sync) return lists[list].Keys.Count; }
        public string ListValue(int list, int number) { lock (Sync) return lists[list].Key(number); }

        public int ListAdd(int list, string value)
        {
            lock (Sync)
            {
                bool isFull = ListContains(list, value) == 0 && ListLength(list) >= ListCapacity(list);
                return isFull ? Full : Set(lists[list], value, "");
            }
        }

        public int ListCapacity(int list)
        {
            lock (Sync)
                return int.Parse(listCapacities[list].Value("") ?? MaxListCapacity.ToString());
        }

        public int ListSetCapacity(int list, int capacity)
        {
            lock (Sync)
            {
                if (capacity < 0 || capacity > MaxListCapacity)
                    return BadArgument;
                int result = Set(listCapacities[list], "", capacity.ToString());
                while (result > 0 && ListLength(list) > capacity)
                    ListRemove(list, ListValue(list, capacity));
                return result;
            }
        }

        int Number(List<string> names, string name)
        {
            lock (Sync)
            {
                if (name == "" || Bytes(name) > MaxNameBytes)
                    return BadArgument;
                if (!names.Contains(name) && names.Count < MaxNames)
                    names.Add(name);
                return names.Contains(name) ? names.IndexOf(name) : Full;
            }
        }

        int Store(long[] numbers, int counter, long number)
        {
            lock (Sync)
            {
                if (number < 0)
                    return BadArgument;
                numbers[counter] = number;
                return 0;
            }
        }

        // A value of null removes the key. Returns 1 if anything changed.
        int Set(Entries entries, string key, string value)
        {
            string old = entries.Value(key);
            int growth = Cost(key, value) - Cost(key, old);
            if (old == value)
                return 0;
            if (usedBytes + growth > SpaceBytes)
                return (int)ErrorCode.NoSpace;
            usedBytes += growth;
            entries.Keys.Remove(key);
            entries.Values.Remove(key);
            if (value != null)
            {
                entries.Keys.Add(key);
                entries.Values.Add(key, value);
            }
            return 1;
        }

        static int Cost(string key, string value) => value == null ? 0 : EntryOverheadBytes + Bytes(key) + Bytes(value);

        static Entries[] NewEntries(int count)
        {
            var entries = new Entries[count];
            for (int i = 0; i < count; i++)
                entries[i] = new Entries();
            return entries;
        }
    }
}
