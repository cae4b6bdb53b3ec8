/* WORDS shared words, and a store buffer for each side: a store may wait there while later loads go ahead. An exchange,
 * an increment, a system call and a death wait until the buffer is empty. */
byte memory[WORDS];
chan buffer[2] = [WORDS] of { byte, byte };

#define FENCE(side) empty(buffer[side])

inline store(side, word, value)
{
    atomic { !(buffer[side] ?? [word, _]) -> buffer[side] ! word, value }
}

inline load(side, word, into)
{
    atomic {
        if
        :: buffer[side] ?? <word, into>
        :: !(buffer[side] ?? [word, _]) -> into = memory[word]
        fi
    }
}

inline exchange(side, word, value, into)
{
    atomic { FENCE(side) -> into = memory[word]; memory[word] = value }
}

active proctype cache()
{
    byte word, value;
end:
    do
    :: atomic { buffer[0] ? word, value -> memory[word] = value; word = 0; value = 0 }
    :: atomic { buffer[1] ? word, value -> memory[word] = value; word = 0; value = 0 }
    od
}
