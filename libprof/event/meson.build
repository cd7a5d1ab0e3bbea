sources += files(
  'attr_text.cpp',
  'call_graph.cpp',
  'event.cpp',
  'generic.cpp',
  'memory_events.cpp',
  'modifiers.cpp',
  'parse.cpp',
  'resolve.cpp',
  'syntax.cpp',
  'terms.cpp',
  'top_down.cpp',
)
