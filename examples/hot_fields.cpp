// Prints the fields that a recording's samples touched.
//
// usage: hot_fields FILE

#include <iostream>

#include <libprof/annotation.hpp>
#include <libprof/recording.hpp>

int main(int argc, char** argv) try {
  libprof::Recording recording{argc > 1 ? argv[1] : "perf.data"};
  libprof::Annotation annotation{recording};
  const libprof::DataTypeProfile profile = annotation.data_types();
  for (const libprof::DataType& each : profile.types)
    for (const libprof::FieldAccess& access : each.accesses)
      std::cout << access.weights[0].samples << ' ' << each.type.name() << ' ' << access.path
                << '\n';
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
