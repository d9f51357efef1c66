{
  "targets": [
    {
      "target_name": "phaseprof",
      "sources": ["addon.c"],
      "cflags": ["<!@(pkg-config --cflags phaseprof)", "-Wall", "-Wextra"],
      "libraries": ["<!(pkg-config --variable=libdir phaseprof)/libphaseprof.a"]
    }
  ]
}
