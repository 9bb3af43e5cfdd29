// Containers whose allocations lie under many frames of templates.
#include <map>
#include <memory>
#include <vector>

using Row = std::vector<double>;

[[gnu::noipa]] void use(const void *) {}

int main() {
    std::vector<std::vector<Row>> cube(10, std::vector<Row>(10, Row(100))); // [cube]
    auto shared = std::make_shared<Row>(1000);                              // [shared]
    std::map<int, Row> rows;
    for (int key = 0; key < 20000; key++) rows[key].resize(1);
    auto copy = rows; // [copy]
    use(&cube), use(&shared), use(&copy);
}
