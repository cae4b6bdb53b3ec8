// What a game fills in. Null leaves a field out.
using System;
using System.Collections.Generic;

namespace Paddock.Gate
{
    public sealed class GateOptions
    {
        /// <summary>For one try at one gate.</summary>
        public TimeSpan Timeout = TimeSpan.FromSeconds(10);

        /// <summary>For all the tries of one request.</summary>
        public TimeSpan Patience = TimeSpan.FromSeconds(30);

        /// <summary>How long Play and Join wait for a server that is starting.</summary>
        public TimeSpan StartPatience = TimeSpan.FromMinutes(5);

        /// <summary>A stream that is silent for this long is pinged, and after as long again it is replaced.</summary>
        public TimeSpan StreamSilence = TimeSpan.FromSeconds(20);
    }

    public sealed class PlayOptions
    {
        public string Character;

        /// <summary>The id of a lobby that the player owns, whose members come too.</summary>
        public string Lobby;

        /// <summary>For a search: what the queue's rule compares, such as a rating.</summary>
        public Dictionary<string, int> Attributes;
    }

    public sealed class ServerFilter
    {
        public string Fleet, Region, Search;
        public bool? Community;
        public int? MinOpenSeats, MinPlayers, Limit;

        /// <summary>The Next of the page before.</summary>
        public string After;
    }

    public sealed class LobbyFilter
    {
        public string Fleet;
        public bool? HasRoom;
        public Dictionary<string, string> Metadata;
        public int? Limit;

        /// <summary>The Next of the page before.</summary>
        public string After;
    }

    public sealed class LobbySettings
    {
        public int? Size;
        public bool? Private;

        /// <summary>Merged with what the lobby has; a null value removes its key.</summary>
        public Dictionary<string, string> Metadata;
    }
}
