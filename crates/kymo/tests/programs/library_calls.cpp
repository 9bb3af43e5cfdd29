// Many short calls, so that samples land in prologues, epilogues, the PLT and the C library's assembly.
#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "burn.h"

FRAME size_t churn(unsigned seed) {
    std::map<std::string, double> values;
    for (int i = 0; i < 500; i++) {
        std::ostringstream key;
        key << std::sin(seed + i) << ':' << i;
        values[key.str()] += std::pow(1.01, i);
    }
    std::vector<std::string> keys;
    for (const auto &entry : values) keys.push_back(entry.first + entry.first);
    std::sort(keys.rbegin(), keys.rend());
    return keys.size();
}

int main() {
    for (unsigned seed = 0; thread_seconds() < 1; seed++) CHECK(churn(seed) == 500);
}
