using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Http.Headers;
using System.Threading;
using System.Threading.Tasks;

namespace Paddock.Gate
{
    /// <summary>Gets a request answered by some gate: it repeats it, moves on, and signs in again.</summary>
    sealed class Connection : IDisposable
    {
        const int MaxAnswerBytes = 4 << 20;

        sealed class Reply
        {
            public int Status;
            public Json Body;
            public TimeSpan RetryAfter;
        }

        readonly Uri[] gates;
        readonly GateOptions options;
        readonly HttpClient http;
        readonly Random random = new Random(Guid.NewGuid().GetHashCode());
        readonly CancellationTokenSource disposal = new CancellationTokenSource();
        volatile Func<Task<Json>> makeSignIn;
        volatile string token;
        int turn;

        public Connection(IEnumerable<string> urls, GateOptions options)
        {
            gates = urls.Select(url => new Uri(url.TrimEnd('/') + "/")).ToArray();
            if (gates.Length == 0 || gates.Any(gate => gate.Scheme != "http" && gate.Scheme != "https"))
                throw new ArgumentException("Give at least one URL, each with http or https.", nameof(urls));
            this.options = options;
            http = new HttpClient(new HttpClientHandler { AllowAutoRedirect = false, UseCookies = false })
            {
                Timeout = Timeout.InfiniteTimeSpan,
                MaxResponseContentBufferSize = MaxAnswerBytes
            };
            http.DefaultRequestHeaders.ExpectContinue = false;
        }

        public void Dispose()
        {
            disposal.Cancel();
            http.Dispose();
        }

        public Uri Gate => gates[turn];
        public string Token => token;

        public CancellationTokenSource Link(CancellationToken cancel) =>
            CancellationTokenSource.CreateLinkedTokenSource(cancel, disposal.Token);

        /// <summary>Doubles from 0.1 s to 3.2 s, with jitter so that players do not come back together.</summary>
        public TimeSpan Pause(int failures)
        {
            lock (random)
                return TimeSpan.FromMilliseconds((100 << Math.Min(failures, 5)) * (1 + random.NextDouble()));
        }

        public async Task<Json> SignIn(Func<Task<Json>> makeBody, CancellationToken cancel)
        {
            Json answer = await Repeat(HttpMethod.Post, "v1/sign-in", await makeBody(), null, cancel);
            makeSignIn = makeBody;
            token = answer.Text("token");
            return answer;
        }

        public Task<Json> AskOpenly(string path, CancellationToken cancel) =>
            Repeat(HttpMethod.Get, path, null, null, cancel);

        public async Task<Json> Ask(HttpMethod method, string path, Json body, CancellationToken cancel)
        {
            if (token == null)
                throw new InvalidOperationException("Sign in first.");
            try
            {
                return await Repeat(method, path, body, token, cancel);
            }
            catch (GateRefusedException refusal) when (refusal.Status == 401)
            {
            }
            await SignIn(makeSignIn, cancel);
            return await Repeat(method, path, body, token, cancel);
        }

        async Task<Json> Repeat(HttpMethod method, string path, Json body, string bearer, CancellationToken cancel)
        {
            Stopwatch clock = Stopwatch.StartNew();
            for (int failures = 0; ; failures++)
            {
                int tried = turn;
                TimeSpan pause = Pause(failures / gates.Length);
                GateException failure;
                try
                {
                    Reply reply = await Try(method, new Uri(gates[tried], path), body, bearer, cancel);
                    if (reply.Body != null && reply.Status < 300)
                        return reply.Body;
                    failure = Explain(reply, failures > 0);
                    if (failure is GateRefusedException && reply.Status != 429)
                        throw failure;
                    pause += reply.RetryAfter;
                }
                catch (Exception cause) when (IsSilence(cause, cancel))
                {
                    failure = new GateUnreachableException(cause);
                }
                if (failure is GateUnreachableException)
                    Interlocked.CompareExchange(ref turn, (tried + 1) % gates.Length, tried);
                if (clock.Elapsed + pause > options.Patience && failures + 1 >= gates.Length)
                    throw failure;
                await Task.Delay(pause < options.Patience ? pause : options.Patience, cancel);
            }
        }

        // A 5xx decides nothing, and what lacks the gate's form comes from something in between, such as a proxy.
        static GateException Explain(Reply reply, bool wasRepeated)
        {
            string code = reply.Body?.Object("error").Text("code");
            if (code != null && reply.Status < 500)
                return new GateRefusedException(reply.Status, reply.Body, wasRepeated);
            return new GateUnreachableException(
                new HttpRequestException($"HTTP {reply.Status} {code ?? "from something that is not a gate"}"));
        }

        bool IsSilence(Exception cause, CancellationToken cancel)
        {
            return !cancel.IsCancellationRequested && !disposal.IsCancellationRequested &&
                (cause is HttpRequestException || cause is WebException || cause is IOException ||
                 cause is TimeoutException);
        }

        async Task<Reply> Try(HttpMethod method, Uri url, Json body, string bearer, CancellationToken cancel)
        {
            using (var request = new HttpRequestMessage(method, url))
            using (CancellationTokenSource deadline = Link(cancel))
            {
                if (bearer != null)
                    request.Headers.Authorization = new AuthenticationHeaderValue("Bearer", bearer);
                if (body != null)
                {
                    request.Content = new ByteArrayContent(body.ToBytes());
                    request.Content.Headers.ContentType = new MediaTypeHeaderValue("application/json");
                }
                deadline.CancelAfter(options.Timeout);
                try
                {
                    using (HttpResponseMessage response = await http.SendAsync(request, deadline.Token))
                        return await Read(response);
                }
                catch (Exception) when (deadline.IsCancellationRequested) // runtimes differ in what they throw
                {
                    cancel.ThrowIfCancellationRequested();
                    disposal.Token.ThrowIfCancellationRequested();
                    throw new TimeoutException($"{url.Authority} was silent for {options.Timeout.TotalSeconds} s");
                }
            }
        }

        static async Task<Reply> Read(HttpResponseMessage response)
        {
            bool isEmpty = response.StatusCode == HttpStatusCode.NoContent;
            return new Reply
            {
                Status = (int)response.StatusCode,
                Body = isEmpty ? new Json() : Json.Parse(await response.Content.ReadAsByteArrayAsync()),
                RetryAfter = response.Headers.RetryAfter?.Delta ?? TimeSpan.Zero
            };
        }

        /// <summary>The best of a few round trips, in milliseconds, or null. The URL gets no token.</summary>
        public async Task<int?> Time(string url, CancellationToken cancel)
        {
            const int Rounds = 4; // the first also connects
            Uri target;
            int? best = null;
            if (!Uri.TryCreate(Gate, url, out target) || (target.Scheme != "http" && target.Scheme != "https"))
                return null;
            try
            {
                for (int round = 0; round < Rounds; round++)
                {
                    Stopwatch clock = Stopwatch.StartNew();
                    if ((await Try(HttpMethod.Get, target, null, null, cancel)).Status < 300)
                        best = Math.Min(best ?? int.MaxValue, (int)clock.ElapsedMilliseconds);
                }
            }
            catch (Exception cause) when (IsSilence(cause, cancel))
            {
            }
            return best;
        }
    }
}
