#include "daemon/top/screen.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <term.h>
#include <unistd.h>
#include <wchar.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"

enum { ACCENT_PAIR = 1, WARNING_PAIR, ESCAPE_DELAY_MILLISECONDS = 50, LONGEST_TEXT = 2048 };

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

struct wide_text {
    wchar_t characters[LONGEST_TEXT];
    int count;
};

static void widen(struct wide_text *wide, const char *text)
{
    char escaped[LONGEST_TEXT] = "";
    FILE *stream = fmemopen(escaped, sizeof escaped - 1, "w");
    const char *next = escaped;

    if (stream) {
        escape_write(stream, ESCAPE_TERMINAL, text);
        fclose(stream);
    }
    for (wide->count = 0; *next; wide->count++) {
        wchar_t character;
        int size = mbtowc(&character, next, MB_CUR_MAX);
        wide->characters[wide->count] = size > 0 && wcwidth(character) >= 0 ? character : L'?';
        next += size > 0 ? size : 1;
    }
}

static int count_fitting(const wchar_t *characters, int count, int width)
{
    int fitting = 0;

    while (fitting < count && (width -= wcwidth(characters[fitting])) >= 0)
        fitting++;
    return fitting;
}

int screen_measure(const char *text)
{
    struct wide_text wide;

    widen(&wide, text);
    return wcswidth(wide.characters, (size_t)wide.count);
}

static void put(struct pen *pen, enum ink ink, const wchar_t *characters, int count)
{
    static const attr_t inks[] = {A_NORMAL, A_BOLD, A_DIM, A_BOLD | COLOR_PAIR(ACCENT_PAIR),
                                  A_BOLD | COLOR_PAIR(WARNING_PAIR)};

    attrset(pen->is_reversed ? A_REVERSE | (inks[ink] & A_BOLD) : inks[ink]);
    if (count > 0)
        mvaddnwstr(pen->line, pen->column, characters, count);
    pen->column += wcswidth(characters, (size_t)count);
}

static void put_within(struct pen *pen, enum ink ink, const wchar_t *characters, int count,
                       int width)
{
    width = width < COLS - pen->column ? width : COLS - pen->column;
    if (count_fitting(characters, count, width) == count) {
        put(pen, ink, characters, count);
    } else if (width > 0) {
        put(pen, ink, characters, count_fitting(characters, count, width - 1));
        put(pen, ink, L"…", 1);
    }
}

struct pen pen_start(int line, bool is_reversed)
{
    attrset(A_NORMAL);
    mvhline(line, 0, ' ' | (is_reversed ? A_REVERSE : A_NORMAL), COLS);
    return (struct pen){line, 0, is_reversed};
}

void pen_write_within(struct pen *pen, enum ink ink, const char *text, int width)
{
    struct wide_text wide;

    widen(&wide, text);
    put_within(pen, ink, wide.characters, wide.count, width);
}

void pen_write(struct pen *pen, enum ink ink, const char *text)
{
    pen_write_within(pen, ink, text, COLS);
}

void pen_write_right(struct pen *pen, enum ink ink, const char *text, int width)
{
    int padding = width - screen_measure(text);

    pen->column += padding > 0 ? padding : 0;
    pen_write_within(pen, ink, text, width);
}

void pen_write_wrapped(struct pen *pen, enum ink ink, const char *text, int last_line)
{
    int margin = pen->column;
    struct wide_text wide;
    int done = 0;

    widen(&wide, text);
    while (pen->line < last_line) {
        const wchar_t *rest = wide.characters + done;
        int count = count_fitting(rest, wide.count - done, COLS - margin);
        if (count == wide.count - done)
            break;
        while (count > 0 && rest[count] != L' ')
            count--;
        if (count == 0)
            break;
        put(pen, ink, rest, count);
        done += count + 1;
        *pen = (struct pen){pen->line + 1, margin, pen->is_reversed};
    }
    put_within(pen, ink, wide.characters + done, wide.count - done, COLS);
}
