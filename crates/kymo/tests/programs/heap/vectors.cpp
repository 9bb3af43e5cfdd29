#include <cstdio>
#include <vector>

[[gnu::noipa]] void use(double *values) { values[0] = 1; }

[[gnu::noipa]] void step(size_t count) {
    std::vector<double> x(count), y(count), z(count); // [three vectors]
    for (auto *values : {&x, &y, &z}) use(values->data());
}

int main() {
    step(100000); // [caller]
    std::vector<double> larger(1000000);
    use(larger.data());
}
