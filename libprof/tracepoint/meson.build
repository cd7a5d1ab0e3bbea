sources += files('tracefs.cpp')
