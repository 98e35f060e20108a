// PTX text: the printer and the parser.
#pragma once

#include <ptxkit/emit/ptx.h>
