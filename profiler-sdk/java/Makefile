# Builds target/phaseprof.jar and target/libphaseprof_jni.so, for Java 17 and later. To follow virtual
# threads, build with a JDK of 21 or later.

JAVA_HOME ?= $(shell dirname "$$(dirname "$$(realpath "$$(command -v javac)")")")
BUILD ?= target
CFLAGS ?= -O2

.PHONY: all
all: $(BUILD)/phaseprof.jar $(BUILD)/libphaseprof_jni.so

$(BUILD)/phaseprof.jar: $(wildcard src/main/java/phaseprof/*.java)
	"$(JAVA_HOME)/bin/javac" --release 17 -Xlint:all -Xdoclint:all,-missing -Werror -d $(BUILD)/classes $^
	"$(JAVA_HOME)/bin/jar" --create --file $@ -C $(BUILD)/classes .

$(BUILD)/libphaseprof_jni.so: src/main/c/phaseprof_jni.c
	mkdir -p $(BUILD)
	$(CC) $(CFLAGS) -Wall -Wextra -Wno-unused-parameter -shared -fPIC -o $@ $< \
	    -I"$(JAVA_HOME)/include" -I"$(JAVA_HOME)/include/linux" $$(pkg-config --cflags phaseprof) \
	    "$$(pkg-config --variable=libdir phaseprof)/libphaseprof.a"
