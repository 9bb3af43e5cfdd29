// Sharpens a large image again and again. Each pass allocates its scratch image anew, so the kernel must find and clear
// every page again. The fix keeps the scratch image.
//
// build: g++ -g -O3 -march=native -ffast-math
// kind: system_time
// function: blur
#include <cstdio>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

constexpr long WIDTH = 3200, HEIGHT = 3200, PIXELS = WIDTH * HEIGHT;
constexpr int PASSES = 45;

static void blur(const float *image, float *blurred) {
  for (long p = WIDTH; p < PIXELS - WIDTH; p++)
    blurred[p] = 0.2f * (image[p] + image[p - 1] + image[p + 1] + image[p - WIDTH] + image[p + WIDTH]);
}

static void subtract_blur(float *image, const float *blurred) {
  for (long p = WIDTH; p < PIXELS - WIDTH; p++) image[p] += 0.01f * (image[p] - blurred[p]);
}

int main(int argc, char **argv) {
  bool is_fixed = argc > 1 && std::string(argv[1]) == "fix";
  std::vector<float> image(PIXELS);
  for (long p = 0; p < PIXELS; p++) image[p] = p % 251;
  std::unique_ptr<float[]> scratch;
  for (int pass = 0; pass < PASSES; pass++) {
    if (!scratch) scratch.reset(new float[PIXELS]);
    blur(image.data(), scratch.get());
    subtract_blur(image.data(), scratch.get());
    if (!is_fixed) scratch.reset();
  }
  std::printf("result %.9g\n", std::accumulate(image.begin(), image.end(), 0.0));
}
