tests += {'replay': files('replay_test.cpp')}
