#include "daemon/top/screen.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <term.h>
#include <unistd.h>
#include <wctype.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"

enum { ACCENT_PAIR = 1, WARNING_PAIR, ESCAPE_DELAY_MILLISECONDS = 50 };

static SCREEN *screen;
static FILE *keyboard;

// endwin() is not safe in a handler, but the process is lost anyway; ncurses does the same.
static void restore_and_die(int number)
{
    if (screen)
        endwin(); // NOLINT(bugprone-signal-handler)
    raise(number);
}

static void guard_terminal(void)
{
    static const int fatal[] = {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGSEGV, SIGUSR1, SIGUSR2};
    struct sigaction action = {.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND};

    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        sigaction(fatal[i], &action, NULL);
    atexit(screen_close);
}

static void choose_colours(void)
{
    const char *refusal = getenv("NO_COLOR");

    if ((refusal && *refusal) || !has_colors())
        return;
    start_color();
    use_default_colors();
    init_pair(ACCENT_PAIR, COLOR_CYAN, -1);
    init_pair(WARNING_PAIR, COLOR_YELLOW, -1);
}

int screen_open(void)
{
    if (!isatty(STDOUT_FILENO))
        return -1;

    // Like every report, this one is UTF-8 whatever the locale.
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");

    // Standard input may be a command's data.
    keyboard = isatty(STDIN_FILENO) ? stdin : fopen("/dev/tty", "re");
    screen = keyboard ? newterm(NULL, stdout, keyboard) : NULL;
    if (!screen || !cursor_address) {
        screen_close();
        return -1;
    }

    guard_terminal();
    choose_colours();
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MILLISECONDS);
    return fileno(keyboard);
}

void screen_close(void)
{
    SCREEN *closing = screen;

    if (closing) {
        endwin();
        screen = NULL;
        delscreen(closing);
    }
    if (keyboard && keyboard != stdin)
        fclose(keyboard);
    keyboard = NULL;
}

int screen_width(void)
{
    return COLS;
}

int screen_height(void)
{
    return LINES;
}

void screen_begin(void)
{
    erase();
}

void screen_end(void)
{
    refresh();
}

// ncurses would lose its place after a character that the locale lacks. The caller frees the text.
static wchar_t *widen(const char *text)
{
    wchar_t *characters = memory_zeroed(strlen(text) + 1, sizeof *characters);

    for (wchar_t *next = characters; *text; next++) {
        int size = mbtowc(next, text, MB_CUR_MAX);
        if (size <= 0 || !iswprint((wint_t)*next))
            *next = L'?';
        text += size > 0 ? size : 1;
    }
    return characters;
}

struct pen pen_start(int line, bool is_reversed)
{
    attrset(A_NORMAL);
    mvhline(line, 0, ' ' | (is_reversed ? A_REVERSE : A_NORMAL), COLS);
    return (struct pen){line, 0, is_reversed};
}

void pen_write_within(struct pen *pen, enum ink ink, const char *text, int width)
{
    static const attr_t inks[] = {A_NORMAL, A_BOLD, A_DIM, A_BOLD | COLOR_PAIR(ACCENT_PAIR),
                                  A_BOLD | COLOR_PAIR(WARNING_PAIR)};
    int room = width < COLS - pen->column ? width : COLS - pen->column;
    struct memory_stream shown;

    size_t used = escape_write_clipped(memory_stream_open(&shown), ESCAPE_TERMINAL, text,
                                       room > 0 ? (size_t)room : 0);
    memory_stream_close(&shown);

    wchar_t *characters = widen(shown.bytes);
    attrset(pen->is_reversed ? A_REVERSE | (inks[ink] & A_BOLD) : inks[ink]);
    if (*characters)
        mvaddwstr(pen->line, pen->column, characters);
    pen->column += (int)used;
    free(characters);
    free(shown.bytes);
}

void pen_write(struct pen *pen, enum ink ink, const char *text)
{
    pen_write_within(pen, ink, text, COLS);
}

void pen_write_right(struct pen *pen, enum ink ink, const char *text, int width)
{
    int padding = width - (int)escape_width(text);

    pen->column += padding > 0 ? padding : 0;
    pen_write_within(pen, ink, text, width);
}

void pen_write_wrapped(struct pen *pen, enum ink ink, const char *text, int last_line)
{
    int margin = pen->column;

    while (pen->line < last_line && margin < COLS) {
        size_t fitting = escape_fitting(text, (size_t)(COLS - margin));
        const char *space = text[fitting] ? memrchr(text, ' ', fitting + 1) : NULL;
        if (!space || space == text)
            break;

        char *line = memory_format("%.*s", (int)(space - text), text);
        pen_write(pen, ink, line);
        free(line);
        text = space + 1;
        *pen = (struct pen){pen->line + 1, margin, pen->is_reversed};
    }
    pen_write(pen, ink, text);
}
