// The simulator: a `Device` that runs PTX on the CPU, and can check it for races and count its cost.
#pragma once

#include <ptxkit/runtime.h>
#include <ptxkit/sim/report.h>
#include <ptxkit/sim/simulator.h>
