tests += {'unwind': files('frame_test.cpp', 'stepping_test.cpp', 'walk_test.cpp')}
