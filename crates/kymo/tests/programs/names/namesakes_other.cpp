// The second file of namesakes.cpp, or a library of it.
#include "../burn.h"

static FRAME void helper() { burn(0.035); }

FRAME void other_file() { helper(); }
