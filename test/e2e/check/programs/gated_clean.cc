// Leaks nothing, and makes the runtimes allocate what they keep: buffers, a locale, a thread's
// storage and the reserve for exceptions. With an argument it leaves a stream open.
#include <clocale>
#include <cstdio>
#include <iostream>
#include <stdexcept>
#include <thread>

int main(int argc, char **argv)
{
    std::ios::sync_with_stdio(false);
    std::setlocale(LC_ALL, "C.UTF-8");
    std::thread([] {
        try {
            throw std::runtime_error("thrown");
        } catch (const std::exception &error) {
            std::cout << error.what() << '\n';
        }
    }).join();
    std::printf("%d\n", argc);
    return argc > 1 && !std::fopen(argv[0], "r");
}
