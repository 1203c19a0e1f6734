#!/usr/bin/env bash
# Builds or tests a wheel that runs on any Linux with glibc 2.28. Run it through './dev wheel' and './dev test-wheel'.
# The compiler, that glibc, and the libraries and Python of the target machine come from conda-forge.
set -euo pipefail

task=$1
machine=$2
shift 2
case $machine in
  x86_64) conda_platform=linux-64 gcc_version=12 ;; # the kernels are tuned with it, and are slower from 14
  aarch64) conda_platform=linux-aarch64 gcc_version=14 ;;
  *) echo "There is no wheel for '$machine'; the machines are x86_64 and aarch64." >&2 && exit 2 ;;
esac

glibc=2.28
python_version=3.11
tag=manylinux_${glibc/./_}_$machine
tools=$PWD/.venv/wheel-$machine
compiler=$tools/compiler/bin/$machine-conda-linux-gnu
sysroot=$tools/compiler/$machine-conda-linux-gnu/sysroot
target=$tools/target

conda_install() {
  command -v micromamba >/dev/null || {
    echo "Portable wheels need micromamba, which installs compilers from conda-forge. 'pip wheel .' does not." >&2
    exit 1
  }
  CONDA_OVERRIDE_GLIBC=$glibc micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

# Installs packages for the target's Python into the given folder.
pip_install() {
  pip install -q --disable-pip-version-check --no-warn-conflicts --upgrade --only-binary :all: \
    --python-version $python_version --platform "$tag" --platform "manylinux2014_$machine" --target "$@"
}

# conda keeps a package's licence in its cache alone.
copy_license() {
  local unpacked
  unpacked=$(python -c 'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' \
    <"$target/conda-meta/$1"-[0-9]*.json)
  mkdir -p "$target/share/licenses/$1"
  cat "$unpacked"/info/licenses/* >"$target/share/licenses/$1/LICENSE"
}

# `run` starts a program of the target on the old glibc. With PYTHONEXECUTABLE, Python's children start that way too.
write_launchers() {
  local emulator=
  [ "$machine" = "$(uname -m)" ] || emulator=qemu-$machine
  cat >"$tools/run" <<END
#!/bin/sh
exec $emulator "$sysroot/lib64/ld-$glibc.so" --library-path "$sysroot/lib64:$target/lib" "\$@"
END
  cat >"$target/bin/launch-python" <<END
#!/bin/sh
PYTHONEXECUTABLE=\$0 exec "$tools/run" "$target/bin/python" "\$@"
END
  chmod +x "$tools/run" "$target/bin/launch-python"
}

install_tools() {
  cmp -s "$0" "$tools/installed-by.sh" && return
  rm -rf "$tools"
  conda_install "$tools/compiler" "gxx_impl_$conda_platform=$gcc_version" "sysroot_$conda_platform=$glibc"
  # conda's compiler would make each library search the compiler's own folder.
  sed -i 's/%{!static:-rpath [^}]*}//' "$("$compiler-gcc" -print-file-name=specs)"
  conda_install "$target" --platform $conda_platform --no-pyc python=$python_version libjpeg-turbo libpng zlib \
    libstdcxx # for NumPy
  copy_license libjpeg-turbo
  copy_license libpng
  # protozero is only headers, so the host's serve any machine.
  cp -r /usr/include/protozero "$target/include"
  cp -rL /usr/share/doc/libprotozero-dev "$target/share/doc"
  write_launchers
  pip_install "$target/lib/python$python_version/site-packages" nlohmann-json scipy-openblas32 numpy tqdm \
    pytest hypothesis scipy
  cp "$0" "$tools/installed-by.sh"
}

build_wheel() {
  local folder=build/wheel-$machine wheel report
  local options=(
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$machine" -DMX_TARGET_PYTHON="$target/bin/launch-python"
    -DCMAKE_FIND_ROOT_PATH="$target" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY}=ONLY
    -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER
  )
  rm -rf "$folder"
  CC=$compiler-gcc CXX=$compiler-g++ CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)} \
    pip wheel --disable-pip-version-check --no-deps --wheel-dir "$folder" --config-settings=build-dir="$folder" \
    "${options[@]/#-D/--config-settings=cmake.define.}" .
  wheel=$folder/$(wheel tags --remove --platform-tag "$tag" "$folder"/*.whl)
  report=$(auditwheel show "$wheel")
  echo "$report"
  grep -q "\"$tag\"" <<<"$report" || {
    echo "The wheel does not fit the tag $tag." >&2
    exit 1
  }
  install -D --mode=644 --target-directory=dist "$wheel"
  echo "Wrote dist/${wheel##*/}"
}

test_wheel() {
  local wheel
  wheel=$(ls -t dist/libmx-*-"$tag".whl | head -1) || {
    echo "Run './dev wheel $machine' first." >&2
    exit 1
  }
  installed=$(mktemp -d)
  trap 'rm -rf "$installed"' EXIT
  pip_install "$installed" --no-deps "$wheel"
  [ $# -gt 0 ] || set -- bindings_tests/{portable_wheel,test_loading}.py python/tests/graphs/test_published_models.py \
    -k '(portable_wheel or test_loading or mtcnn or lffd-plate or mobileface-id) and not julia'
  PYTHONPATH=$installed MX_TEST_CC=$compiler-gcc MX_TEST_LAUNCHER=$tools/run \
    "$target/bin/launch-python" -m pytest -p no:cacheprovider "$@"
}

install_tools
if [ "$task" = wheel ]; then build_wheel; else test_wheel "$@"; fi
