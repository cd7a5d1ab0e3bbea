tests += {'docs': files(
  'commands_test.cpp',
  'flags.cpp',
  'markdown.cpp',
  'pages_test.cpp',
  'shell.cpp',
  'snippets_test.cpp',
)}
