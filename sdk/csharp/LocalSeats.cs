using System;
using System.Security.Cryptography;

namespace Paddock
{
    // Local mode's seats: guests and their reconnects. No ticket is good here, since no supervisor holds seats.
    internal sealed partial class LocalBackend
    {
        const int MaxSeats = 1000, MaxPlayerBytes = 127, RefusalKinds = 24;

        // A token is "r0000", the server's mark, a slot and a seat in hexadecimal, and a secret.
        const string TokenStart = "r0000", Mark = "0000000000";
        const string Letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        const int SecretAt = 20, TokenLength = 42;

        readonly Guest[] guests = new Guest[Setting("PADDOCK_LOCAL_SEATS", MaxSeats, 16)];
        readonly int reconnectMs = Setting("PADDOCK_LOCAL_RECONNECT_MS", int.MaxValue, 30000);
        readonly long[] refusals = new long[RefusalKinds];
        uint expectedProtocol;
        ulong expectedContent;

        // The latest holder of a seat, kept after it is free so that a late token is told why.
        sealed class Guest
        {
            public string Player, Token, OtherToken; // the other is the last one, or while away the next
            public int Seat, Generation, Connections;
            public SeatState State;
            public Refusal Ending = Refusal.Expired;
            public long AwayUntilMs;
            public bool OwesWindowClosed;
            public Guest Previous; // the game may not have heard yet how that one ended
        }

        public int Seats => guests.Length;

        public int Expect(uint protocol, ulong content)
        {
            lock (Sync)
            {
                expectedProtocol = protocol;
                expectedContent = content;
                return 0;
            }
        }

        public int Admit(Join join, out Admission admission)
        {
            lock (Sync)
            {
                Guest guest = null;
                bool isResuming = !string.IsNullOrEmpty(join.Ticket);
                Refusal refusal = CheckServer(join);
                if (refusal == Refusal.None)
                    refusal = isResuming ? CheckToken(join.Ticket, out guest) : FindSeat(join.Player ?? "", out guest);
                admission = null;
                if (refusal != Refusal.None)
                    return Count(refusal);
                admission = join.CheckOnly ? Describe(guest) : Connect(guest);
                admission.Resumed = isResuming;
                return 0;
            }
        }

        public int Refuse() { lock (Sync) return Count(Refusal.ByGame); }
        public int Leave(Admission admission) => Unseat(admission, Refusal.Used);
        public int Kick(Admission admission) => Unseat(admission, Refusal.Kicked);

        public long Refusals(int refusal)
        {
            int kind = (int)Refusal.Malformed - refusal;
            lock (Sync)
                return kind >= 0 && kind < RefusalKinds ? refusals[kind] : BadArgument;
        }

        public int Drop(Admission admission)
        {
            lock (Sync)
            {
                Guest guest = Holder(admission, false);
                if (guest == null || guest.State != SeatState.Taken || admission.State != SeatState.Taken)
                    return Unknown;
                guest.State = SeatState.Away;
                guest.AwayUntilMs = clock.ElapsedMilliseconds + reconnectMs;
                guest.OtherToken = NewToken(guest.Seat);
                return 0;
            }
        }

        public int Seat(int slot, int seat, out Admission admission)
        {
            lock (Sync)
            {
                admission = slot == 0 && IsSeated(guests[seat]) ? Describe(guests[seat]) : null;
                return slot != 0 ? BadArgument : (int)(admission?.State ?? SeatState.Free);
            }
        }

        public int Backfill(string id, int wanted)
        {
            lock (Sync)
                return !IsLive(id) ? Unknown : wanted < 0 ? BadArgument : 0;
        }

        Refusal CheckServer(Join join)
        {
            if (expectedProtocol != 0 && join.Protocol != expectedProtocol)
                return Refusal.Protocol;
            if (expectedContent != 0 && join.Content != expectedContent)
                return Refusal.Content;
            return isStopping ? Refusal.Stopping : Refusal.None;
        }

        Refusal FindSeat(string player, out Guest guest)
        {
            guest = null;
            if (Bytes(player) > MaxPlayerBytes)
                return Refusal.Malformed;
            if (Array.Exists(guests, other => IsSeated(other) && other.Player == player))
                return Refusal.Duplicate;
            int seat = Array.FindIndex(guests, other => !IsSeated(other));
            if (seat < 0)
                return Refusal.Full;
            int generation = (guests[seat]?.Generation ?? 0) + 1;
            string name = player == "" ? $"guest-{seat}-{generation}" : player;
            guest = new Guest { Player = name, Seat = seat, Generation = generation };
            guest.Token = guest.OtherToken = NewToken(seat);
            return Refusal.None;
        }

        Refusal CheckToken(string token, out Guest guest)
        {
            guest = Array.Find(guests, other => other != null && (other.Token == token || other.OtherToken == token));
            bool hasForm = token.Length == TokenLength && (token[0] == 't' || token[0] == 'r');
            if (!hasForm || token.Trim(Letters.ToCharArray()) != "")
                return Refusal.Malformed;
            if (token.Substring(TokenStart.Length, Mark.Length) != Mark)
                return Refusal.OtherServer;
            if (guest == null)
                return Refusal.Unknown;
            if (token != guest.Token)
                return Refusal.Used;
            if (guest.State == SeatState.Away && clock.ElapsedMilliseconds < guest.AwayUntilMs)
                return Refusal.None;
            return guest.State == SeatState.Taken ? Refusal.Duplicate : guest.Ending;
        }

        Admission Connect(Guest guest)
        {
            string token = guest.OtherToken;
            guest.OtherToken = guest.Token;
            guest.Token = token;
            guest.Connections++;
            guest.State = SeatState.Taken;
            if (guests[guest.Seat] != guest)
                guest.Previous = guests[guest.Seat];
            if (guest.Previous != null)
                guest.Previous.Previous = null;
            guests[guest.Seat] = guest;
            Admission admission = Describe(guest);
            admission.ReconnectToken = token;
            return admission;
        }

        Admission Describe(Guest guest) => new Admission
        {
            Player = guest.Player,
            Character = "",
            Allocation = allocation,
            ReconnectToken = "",
            Seat = guest.Seat,
            State = guest.State,
            Connection = Tuple.Create(guest, guest.Connections)
        };

        // Null if the seat has moved on.
        static Guest Holder(Admission admission, bool onAnyConnection)
        {
            var connection = (Tuple<Guest, int>)admission.Connection;
            Guest guest = connection.Item1;
            return IsSeated(guest) && (onAnyConnection || guest.Connections == connection.Item2) ? guest : null;
        }

        int Unseat(Admission admission, Refusal ending)
        {
            lock (Sync)
            {
                Guest guest = Holder(admission, ending == Refusal.Kicked);
                if (guest == null)
                    return Unknown;
                guest.State = SeatState.Free;
                guest.Ending = ending;
                return 0;
            }
        }

        void ClearSeats()
        {
            foreach (Guest guest in guests)
            {
                if (guest == null)
                    continue;
                guest.State = SeatState.Free;
                guest.OwesWindowClosed = false;
                guest.Previous = null;
            }
        }

        void CloseWindows()
        {
            foreach (Guest guest in guests)
            {
                if (guest == null || guest.State != SeatState.Away || clock.ElapsedMilliseconds < guest.AwayUntilMs)
                    continue;
                guest.State = SeatState.Free;
                guest.OwesWindowClosed = true;
            }
        }

        bool NextSeatEvent(ref ServerEvent news)
        {
            foreach (Guest latest in guests)
            {
                Guest guest = latest?.Previous?.OwesWindowClosed == true ? latest.Previous : latest;
                if (guest == null || !guest.OwesWindowClosed)
                    continue;
                news = NewEvent(ServerEventType.WindowClosed, 0);
                news.Seat = guest.Seat;
                news.Allocation = allocation;
                news.Player = guest.Player;
                guest.OwesWindowClosed = false;
                return true;
            }
            return false;
        }

        int Count(Refusal refusal)
        {
            refusals[Refusal.Malformed - refusal]++;
            return (int)refusal;
        }

        static bool IsSeated(Guest guest) => guest != null && guest.State != SeatState.Free;

        static string NewToken(int seat)
        {
            var bytes = new byte[TokenLength - SecretAt];
            using (var random = RandomNumberGenerator.Create())
                random.GetBytes(bytes);
            string secret = new string(Array.ConvertAll(bytes, number => Letters[number % Letters.Length]));
            return TokenStart + Mark + "00" + seat.ToString("x3") + secret;
        }
    }
}
