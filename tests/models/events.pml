/* The board's rows and event ring: change_row, board_add_event and continue_events in shm/board.c, against
 * pdk_try_row and paddock_board_next_event in sdk/paddock.h. A successor fills a board of its own, and moves the link.
 *
 * Checked: a reader gets whole events, in order, and never one whose number is later given to another. When all is
 * still, it has the last one. */
#define JUDGED_WHEN_STILL
#define DEATHS 1
#define EVENTS 4
#define KEPT 2
#define BOARDS 2

#include "death.inc"

#define ROW(board, after) ((board) * KEPT + (after) % KEPT)
byte count[BOARDS * KEPT], number[BOARDS * KEPT], text[BOARDS * KEPT];
byte last[BOARDS], link;
bool moved[BOARDS];

byte text_of[EVENTS + 1]; /* for the checks */
byte read_up_to;

inline change_row(row, new_number, new_text)
{
#ifndef BREAK_ROW_IS_NOT_MARKED
    count[row]++;
#endif
    number[row] = new_number;
    text[row] = new_text;
    count[row] = count[row] / 2 * 2 + 2
}

/* Leaves 0 in `got_number` unless the row has the event that follows `after`. */
inline try_row(from, after)
{
    before = count[ROW(from, after)];
    got_number = number[ROW(from, after)];
    got_text = text[ROW(from, after)];
    d_step {
        if
        :: before % 2 -> got_number = 0
#ifndef BREAK_COPY_IS_NOT_CHECKED
        :: count[ROW(from, after)] != before -> got_number = 0
#endif
#ifndef BREAK_LAP_GOES_UNNOTICED
        :: got_number != after + 1 -> got_number = 0
#endif
        :: else
        fi;
        before = 0
    }
}

inline continue_events()
{
    event = (last[0] > KEPT -> last[0] - KEPT : 0);
    do
    :: event < last[0] ->
       try_row(0, event);
       if
       :: got_number -> change_row(ROW(1, event), got_number, got_text)
       :: else
       fi;
       event++
    :: else -> break
    od;
#ifndef BREAK_SUCCESSOR_COUNTS_AFRESH
    last[1] = last[0];
#endif
    link = 1;
#ifndef BREAK_MOVE_IS_NOT_MARKED
    moved[0] = true
#endif
}

inline count_event()
{
    d_step { assert(!text_of[event + 1]); text_of[event + 1] = written; last[board] = event + 1 }
}

active proctype supervisor()
{
    byte board, event, written, before, got_number, got_text;
    do
    :: {
        if
        :: board -> continue_events()
        :: else
        fi;
        do
        :: atomic { written < EVENTS -> written++; event = last[board] };
#ifdef BREAK_COUNTED_BEFORE_WRITTEN
           count_event();
           change_row(ROW(board, event), event + 1, written)
#else
           change_row(ROW(board, event), event + 1, written);
           count_event()
#endif
        :: break
        od;
end:    false
    } unless { atomic { killed[SUPERVISOR] -> killed[SUPERVISOR] = false; board++ } }
    od
}

active proctype reader()
{
    byte board, event, newest, before, got_number, got_text;
end:
    do
    :: atomic {
           last[board] > newest || moved[board] ->
           newest = last[board];
           event = (newest > KEPT && read_up_to < newest - KEPT -> newest - KEPT : read_up_to)
       };
       do
       :: event < newest ->
          try_row(board, event);
          d_step {
              if
              :: got_number ->
                 assert(got_number > read_up_to && got_number <= newest && got_text == text_of[got_number]);
                 read_up_to = got_number
              :: else
              fi;
              event++; got_number = 0; got_text = 0
          }
       :: else -> break
       od;
       if
       :: moved[board] -> d_step { board = link; newest = 0 }
       :: else
       fi
    od
}

active proctype judge()
{
    timeout -> assert(read_up_to == last[link])
}
