/* The ledger's commit: put, ledger_drop and recover in shm/ledger.c, on two keys, with records of one or two chunks.
 * The writer may also die while it recovers.
 *
 * Checked: a successor accepts the ledger, and finds for each key one whole record: that of the last call to return, or
 * of the call that was cut off. What one successor has found, the next finds too. */
#define DEATHS 2
#define CALLS 4
#define KEYS 2
#define CHUNKS 7 /* the header, and two for each key and for a rewrite */

#include "death.inc"

/* The object. A call's number stands for its bytes, and is in each of its record's chunks, as if by a checksum. */
byte sequence[CHUNKS], next[CHUNKS], bytes[CHUNKS], key_of[CHUNKS], replaces[CHUNKS];
byte used = 1, record_count;

/* The writer's own memory. */
byte handle[KEYS], freed, last_sequence, owned;

/* For the checks: the bytes that a key may have, or 0 for no record. */
byte settled[KEYS], attempted[KEYS];

inline free_chunk(index)
{
    atomic { next[index] = freed; freed = index }
}

inline take_chunk(index)
{
    if
    :: freed -> atomic { index = freed; freed = next[index] }
    :: else -> atomic { index = used; used++ }
    fi;
    next[index] = 0
}

inline remove_record(record)
{
#ifndef BREAK_FREED_BEFORE_IT_IS_DEAD
    sequence[record] = 0;
#endif
    chunk = record;
    do
    :: chunk -> more = next[chunk]; free_chunk(chunk); chunk = more
    :: else -> break
    od;
#ifdef BREAK_FREED_BEFORE_IT_IS_DEAD
    sequence[record] = 0;
#endif
}

inline put()
{
    atomic { attempted[key] = calls; old = handle[key] };
#ifdef BREAK_OLD_REMOVED_FIRST
    if
    :: old -> remove_record(old)
    :: else
    fi;
#endif
    take_chunk(written);
    key_of[written] = key;
    replaces[written] = old;
#ifdef BREAK_COMMITTED_BEFORE_WRITTEN
    sequence[written] = last_sequence + 1;
#endif
    bytes[written] = calls;
    if
    :: take_chunk(more); next[written] = more; bytes[more] = calls
    :: skip
    fi;
    atomic { last_sequence++; sequence[written] = last_sequence };
    if
    :: old ->
#ifndef BREAK_OLD_REMOVED_FIRST
       remove_record(old)
#endif
    :: else -> record_count++
    fi;
    atomic { handle[key] = written; settled[key] = calls }
}

inline drop()
{
    attempted[key] = 0;
    remove_record(handle[key]);
    record_count--;
    d_step { handle[key] = 0; settled[key] = 0 }
}

/* Leaves in `old` the record that a put was cut off from removing, and in `count` how many others there are. */
inline check_records()
{
    for (chunk : 1 .. used - 1) {
        if
        :: sequence[chunk] ->
           more = next[chunk];
           assert(bytes[chunk] > 0);
           assert(!more || !sequence[more] && !(owned & 1 << more) && !next[more] && bytes[more] == bytes[chunk]);
           owned = owned | 1 << chunk | (more -> 1 << more : 0);
           count++;
           if
           :: sequence[chunk] > last_sequence -> last_sequence = sequence[chunk]; written = chunk
           :: else
           fi;
#ifdef BREAK_ANY_RECORD_MAY_HAVE_BEEN_CUT_OFF
           old = (sequence[replaces[chunk]] && replaces[chunk] != chunk -> replaces[chunk] : old)
#endif
        :: else
        fi
    };
#ifndef BREAK_CUT_OFF_PUT_IS_NOT_FINISHED
    old = (replaces[written] != written && sequence[replaces[written]] -> replaces[written] : old);
#endif
    count = count - (old > 0);
    assert(count <= record_count + 1 && record_count <= count + 1)
}

inline judge()
{
    for (chunk : 1 .. used - 1) {
        if
        :: sequence[chunk] && chunk != old -> assert(!handle[key_of[chunk]]); handle[key_of[chunk]] = chunk
        :: else
        fi
    };
    for (key : 0 .. KEYS - 1) {
        assert(bytes[handle[key]] == settled[key] || bytes[handle[key]] == attempted[key]);
        settled[key] = bytes[handle[key]];
        attempted[key] = settled[key]
    }
}

inline recover()
{
    d_step { skip; check_records(); judge(); skip };
    if
    :: old -> remove_record(old)
    :: else
    fi;
#ifndef BREAK_COUNT_IS_NOT_CORRECTED
    record_count = count;
#endif
    chunk = used - 1;
    do
    :: chunk && !(owned & 1 << chunk) -> free_chunk(chunk); chunk--
    :: chunk && (owned & 1 << chunk) -> chunk--
    :: else -> break
    od
}

inline forget_temporaries()
{
    key = 0; old = 0; written = 0; chunk = 0; more = 0; count = 0; owned = 0
}

active proctype writer()
{
    byte calls, key, old, written, chunk, more, count;
    do
    :: {
        recover();
        do
        :: atomic { forget_temporaries(); select (key : 0 .. KEYS - 1) };
end:       atomic { calls < CALLS -> calls++ };
           if
           :: put()
           :: handle[key] -> drop()
           fi
        od
    } unless {
        atomic {
            killed[SUPERVISOR] -> killed[SUPERVISOR] = false;
            forget_temporaries(); handle[0] = 0; handle[1] = 0; freed = 0; last_sequence = 0
        }
    }
    od
}
