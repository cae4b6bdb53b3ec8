/* A process written as `do :: { ... } unless { killed[WHO] -> ... } od` can die between any two of its steps, and the
 * next round of the loop is its successor. DEATHS bounds the kills. With VICTIMS at 2 the game is at risk too. */
#define SUPERVISOR 0
#define GAME 1
#ifndef VICTIMS
#define VICTIMS 1
#endif

bool killed[VICTIMS];

active proctype killer()
{
    byte left = DEATHS;
end:
    do
    :: atomic { left > 0 && !killed[SUPERVISOR] -> killed[SUPERVISOR] = true; left-- }
#if VICTIMS > 1
    :: atomic { left > 0 && !killed[GAME] -> killed[GAME] = true; left-- }
#endif
#ifdef JUDGED_WHEN_STILL /* a kill that is still possible would put off `timeout` */
    :: atomic { left > 0 -> left = 0 }
#endif
    od
}
