// Compiler workload with deep call stacks: g++ -O1 -c templates.cc -o /dev/null
#include <map>
#include <regex>
#include <string>

int count_words(const std::string &text)
{
    std::map<std::string, int> seen;
    std::regex word("[a-z]+");
    for (std::sregex_iterator it(text.begin(), text.end(), word), end; it != end; ++it)
        seen[it->str()]++;
    return static_cast<int>(seen.size());
}
