/* odd_names TEXT: uses the text as a region's name, a mark and a counter's name.
   So that the source is odd too: </script><img src=x onerror="document.title='run'"><!-- */
#include <kymo.h>
#include <unistd.h>

static volatile int sum;

int main(int argc, char **argv) {
    const char *text = argv[argc - 1];
    kymo_counter_set(kymo_counter_new(text, "items"), 42);
    kymo_mark(text);
    kymo_region_begin(text);
    for (int step = 0; step < 1234; step++)
        sum += step;
    usleep(100000);
    kymo_region_end(text);
    return 0;
}
