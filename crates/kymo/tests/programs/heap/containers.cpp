#include <iostream>
#include <map>
#include <vector>

[[gnu::noinline]] char *make() { return new char[1000]; }

[[gnu::noinline]] size_t fill() {
    std::vector<double> values;
    for (int index = 0; index < 1024; index++) values.push_back(index);
    return values.size();
}

[[gnu::noinline]] size_t index() {
    std::map<int, int> squares;
    for (int number = 0; number < 100; number++) squares[number] = number * number;
    return squares.size();
}

int main() {
    char *volatile first = make();
    char *volatile second = make();
    delete[] first;
    std::cout << fill() + index() << (second != nullptr) << '\n';
}
