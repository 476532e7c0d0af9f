#!/bin/sh
# Installs what the end-to-end tests run against into .tools/. A part whose inputs are unchanged is left alone.
# With the argument "bench", it installs only kinesalite, dynalite, DuckDB and the Python packages. Otherwise it
# needs Node.js with npm, Python 3 with venv, JDK 17 or later with Maven, and micromamba.
set -eu
cd "$(dirname "$0")/../.."
mkdir -p .tools
# Checkouts can share the tools through a link.
home=$(cd .tools && pwd -P)

need() {
	for tool; do
		command -v "$tool" >/dev/null || { echo "Installing the test servers needs $tool on PATH." >&2; exit 1; }
	done
}

# install NAME INPUT... copies the inputs to a new .tools/NAME, and runs build_NAME there.
install() {
	name=$1
	shift
	dir=$home/$name
	# A virtual environment stops working when it is moved, so its place counts as an input.
	stamp=$({ echo "$home"; cat test/e2e/install.sh "$@"; } | cksum)
	if [ -f "$dir/stamp" ] && [ "$(cat "$dir/stamp")" = "$stamp" ]; then
		return
	fi
	echo "Installing .tools/$name"
	rm -rf "$dir"
	mkdir -p "$dir"
	cp "$@" "$dir"
	(cd "$dir" && "build_$name")
	echo "$stamp" >"$dir/stamp"
}

build_node() {
	npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
}

make_venv() {
	python3 -m venv venv && venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r "$1"
}

build_python() {
	make_venv requirements.txt
}

build_duckdb() {
	make_venv duckdb.txt
}

build_javakcl() {
	mvn --batch-mode --quiet compile dependency:copy-dependencies
}

build_javareader() {
	build_javakcl
}

build_debezium() {
	build_javakcl
}

make_conda() {
	micromamba create --quiet --yes --prefix "$PWD/conda" --override-channels --channel conda-forge --file "$1"
}

build_seaweedfs() {
	make_conda conda.txt
}

build_zstd() {
	make_conda zstd.txt
}

# The packages and their list are kept, so that a test can install them again with no network.
build_postgresql() {
	CONDA_PKGS_DIRS=$PWD/packages make_conda postgresql.txt
	micromamba env export --prefix "$PWD/conda" --explicit >packages.txt
}

tools=test/e2e/tools
install_small() {
	install node $tools/package.json $tools/package-lock.json $tools/serve.js
	install duckdb $tools/duckdb.txt
}

install_python() {
	install python $tools/requirements.txt $tools/duckdb.txt
}

need node npm python3
if [ "${1:-}" = bench ]; then
	install_small
	install_python
	exit
fi
need java mvn micromamba
# Much of the time goes on downloads, so the parts are installed side by side. Those that share a cache take turns.
install_small &
jobs=$!
install_python &
jobs="$jobs $!"
{
	install seaweedfs $tools/conda.txt
	install zstd $tools/zstd.txt
	install postgresql $tools/postgresql.txt
} &
jobs="$jobs $!"
{
	install javakcl test/javakcl/pom.xml test/javakcl/Consumer.java
	install javareader test/javareader/pom.xml test/javareader/Reader.java
	install debezium test/debezium/pom.xml test/debezium/Producer.java
} &
status=0
for job in $jobs $!; do
	wait "$job" || status=1
done
exit $status
