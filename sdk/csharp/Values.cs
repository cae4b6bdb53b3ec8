// What a server tells callers about itself: counters, labels, annotations and lists.
using System;
using System.Collections.Generic;

namespace Paddock
{
    /// <summary>A count that is never below 0. Its calls allocate nothing.</summary>
    public sealed class Counter
    {
        readonly IBackend backend;
        readonly int number;

        internal Counter(IBackend backend, int number)
        {
            this.backend = backend;
            this.number = number;
        }

        public long Count
        {
            get { return backend.Check(backend.CounterGet(number)); }
            set { backend.Check(backend.CounterSet(number, value)); }
        }

        /// <summary>Reported, not enforced.</summary>
        public long Capacity
        {
            get { return backend.Check(backend.CounterCapacity(number)); }
            set { backend.Check(backend.CounterSetCapacity(number, value)); }
        }

        /// <summary>Atomic, unlike Count += amount. Returns the new count.</summary>
        public long Add(long amount) => backend.Check(backend.CounterAdd(number, amount));
    }

    /// <summary>Labels or annotations.</summary>
    public sealed class TextMap
    {
        readonly IBackend backend;
        readonly TextKind kind;

        internal TextMap(IBackend backend, TextKind kind)
        {
            this.backend = backend;
            this.kind = kind;
        }

        /// <summary>A key that is not there reads as null, and setting null removes it.</summary>
        public string this[string key]
        {
            get { return backend.TextGet(kind, Checks.Text(key, nameof(key))); }
            set
            {
                string text = value == null ? null : Checks.Text(value, nameof(value));
                backend.Check(backend.TextSet(kind, Checks.Text(key, nameof(key)), text), key);
            }
        }

        public List<string> Keys() => Collect(number => backend.TextKey(kind, number));

        internal static List<string> Collect(Func<int, string> read)
        {
            var texts = new List<string>();
            for (string text = read(0); text != null; text = read(texts.Count))
                texts.Add(text);
            return texts;
        }
    }

    /// <summary>Distinct values, in the order in which they were added.</summary>
    public sealed class ValueList
    {
        readonly IBackend backend;
        readonly int number;

        internal ValueList(IBackend backend, int number)
        {
            this.backend = backend;
            this.number = number;
        }

        public int Count => (int)backend.Check(backend.ListLength(number));

        /// <summary>Lowering it cuts off what is past it.</summary>
        public int Capacity
        {
            get { return (int)backend.Check(backend.ListCapacity(number)); }
            set { backend.Check(backend.ListSetCapacity(number, value)); }
        }

        /// <summary>False if it was there already. A list at capacity throws, with ErrorCode.Full.</summary>
        public bool Add(string value) => IsYes(backend.ListAdd(number, Checks.Text(value, nameof(value))));

        public bool Remove(string value) => IsYes(backend.ListRemove(number, Checks.Text(value, nameof(value))));
        public bool Contains(string value) => IsYes(backend.ListContains(number, Checks.Text(value, nameof(value))));
        public List<string> Values() => TextMap.Collect(place => backend.ListValue(number, place));

        bool IsYes(int result) => backend.Check(result) > 0;
    }
}
