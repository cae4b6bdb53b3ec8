using System;
using System.Collections.Generic;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Paddock.Gate
{
    public sealed partial class GateClient
    {
        const int LobbyPollMs = 1000;

        public async Task<Page<LobbyRow>> ListLobbies(LobbyFilter filter = null,
            CancellationToken cancel = default(CancellationToken))
        {
            filter = filter ?? new LobbyFilter();
            string query = Query(new Json
            {
                ["version"] = version, ["fleet"] = filter.Fleet, ["has_room"] = filter.HasRoom,
                ["metadata"] = Encoding.UTF8.GetString(Changes(filter.Metadata).ToBytes()),
                ["limit"] = filter.Limit, ["after"] = filter.After
            });
            return new Page<LobbyRow>(await Get("v1/lobbies" + query, cancel), "lobbies", item => new LobbyRow(item));
        }

        public async Task<Lobby> CreateLobby(string fleet, LobbySettings settings = null, string character = null,
            CancellationToken cancel = default(CancellationToken))
        {
            Json body = Entering(Describe(settings), character);
            body["fleet"] = fleet;
            try
            {
                return new Lobby(await Post("v1/lobbies", body, cancel));
            }
            catch (GateRefusedException refusal) when (refusal.WasRepeated && refusal.Code == "already_in_lobby")
            {
                return await GetLobby(refusal.Conflict, cancel);
            }
        }

        public Task<Lobby> JoinLobby(string id, string character = null,
            CancellationToken cancel = default(CancellationToken)) =>
            Act(id, "join", Entering(new Json(), character), cancel);

        public async Task<Lobby> JoinLobbyByCode(string code, string character = null,
            CancellationToken cancel = default(CancellationToken)) =>
            new Lobby(await Post("v1/lobbies/join", Entering(new Json { ["code"] = code }, character), cancel));

        public async Task<Lobby> GetLobby(string id, CancellationToken cancel = default(CancellationToken)) =>
            new Lobby(await Get("v1/lobbies/" + Escape(id), cancel));

        /// <summary>Returns the lobby when it is no longer as given. Waiting keeps the player in it.</summary>
        public async Task<Lobby> WaitForChange(Lobby lobby, CancellationToken cancel = default(CancellationToken))
        {
            while (true)
            {
                Task hint = nextHint.Task;
                Lobby latest = await GetLobby(lobby.Id, cancel);
                if (latest.Revision != lobby.Revision)
                    return latest;
                int pause = Math.Min(LobbyPollMs, (int)latest.Timeout.TotalMilliseconds / 3);
                await Task.WhenAny(hint, Task.Delay(pause, cancel));
            }
        }

        public Task LeaveLobby(string id, CancellationToken cancel = default(CancellationToken)) =>
            Act(id, "leave", new Json(), cancel);

        public Task<Lobby> SetReady(string id, bool ready, CancellationToken cancel = default(CancellationToken)) =>
            ActOnce(id, "me", new Json { ["ready"] = ready }, "launching", cancel);

        /// <summary>Merged with what the member has; a null value removes its key.</summary>
        public Task<Lobby> SetMemberMetadata(string id, Dictionary<string, string> metadata,
            CancellationToken cancel = default(CancellationToken)) =>
            Act(id, "me", new Json { ["metadata"] = Changes(metadata) }, cancel);

        // ---- For the owner

        public Task<Lobby> ChangeLobby(string id, LobbySettings settings,
            CancellationToken cancel = default(CancellationToken)) =>
            Act(id, "settings", Describe(settings), cancel);

        public Task<Lobby> HandOverLobby(string id, string player,
            CancellationToken cancel = default(CancellationToken)) =>
            ActOnce(id, "settings", new Json { ["owner"] = player }, "not_owner", cancel);

        public Task<Lobby> Kick(string id, string player, CancellationToken cancel = default(CancellationToken)) =>
            ActOnce(id, "kick", new Json { ["player"] = player }, "unknown_member", cancel);

        /// <summary>Returns when the launch is over. Each member has their ticket in the lobby's Outcome.</summary>
        public async Task<Lobby> Launch(string id, CancellationToken cancel = default(CancellationToken))
        {
            Lobby lobby = await ActOnce(id, "launch", new Json(), "not_ready", cancel);
            while (lobby.IsLaunching)
                lobby = await WaitForChange(lobby, cancel);
            return lobby;
        }

        async Task<Lobby> Act(string id, string action, Json body, CancellationToken cancel) =>
            new Lobby(await Post($"v1/lobbies/{Escape(id)}/{action}", body, cancel));

        // `done` is what the gate says to a repeat of an action that has taken effect.
        async Task<Lobby> ActOnce(string id, string action, Json body, string done, CancellationToken cancel)
        {
            try
            {
                return await Act(id, action, body, cancel);
            }
            catch (GateRefusedException refusal) when (refusal.WasRepeated && refusal.Code == done)
            {
                return await GetLobby(id, cancel);
            }
        }

        Json Entering(Json body, string character)
        {
            body["version"] = version;
            body["character"] = character;
            body["latency"] = Latency;
            return body;
        }

        static Json Describe(LobbySettings settings) => new Json
        {
            ["size"] = settings?.Size, ["private"] = settings?.Private, ["metadata"] = Changes(settings?.Metadata)
        };

        static Json Changes(Dictionary<string, string> metadata)
        {
            var changes = new Json();
            foreach (KeyValuePair<string, string> pair in metadata ?? new Dictionary<string, string>())
                changes[pair.Key] = pair.Value ?? Json.Null;
            return changes;
        }
    }
}
