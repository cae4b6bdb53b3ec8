using System;

namespace Paddock.Gate
{
    public abstract class GateException : Exception
    {
        internal GateException(string message, Exception cause) : base(message, cause) { }
    }

    /// <summary>The gate said no. Asking again at once will not help.</summary>
    public sealed class GateRefusedException : GateException
    {
        internal GateRefusedException(int status, Json body, bool wasRepeated)
            : base(body.Object("error").Text("message"), null)
        {
            Status = status;
            Body = body;
            WasRepeated = wasRepeated;
        }

        public int Status { get; }

        /// <summary>Such as "suspended", "lobby_full" or "rate_limited".</summary>
        public string Code => Body.Object("error").Text("code");

        /// <summary>With "already_in_lobby" and "already_searching": the id of that lobby or search.</summary>
        public string Conflict => Body.Text("lobby") ?? Body.Text("search");

        internal Json Body { get; }

        // An earlier try may have done what this one is refused for.
        internal bool WasRepeated { get; }
    }

    /// <summary>No gate said yes or no within the client's patience. The request may have taken effect.</summary>
    public sealed class GateUnreachableException : GateException
    {
        internal GateUnreachableException(Exception cause) : base("No gate answered: " + cause.Message, cause) { }
    }
}
