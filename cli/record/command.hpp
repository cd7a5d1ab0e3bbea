#pragma once

#include "cli/record/settings.hpp"

namespace libprof::cli {

/// All of libprof-record, which is also the `record` of other tools. Gives the exit status.
int record_command(const Arguments& arguments, const RecordVariant& variant = {});

}  // namespace libprof::cli
