#!/usr/bin/env bash
# Builds an archive of the binaries for each platform, and their checksums.
#
#   deploy/release.sh VERSION [OS/ARCH...]
#
# The archives go to dist/, or to $DIST. With GNU tar, one commit and one Go
# version always give the same bytes.
set -euo pipefail

usage() {
	echo "usage: $0 VERSION [OS/ARCH...], such as: $0 1.2.0 linux/amd64" >&2
	exit 2
}

# NATS service discovery accepts only SemVer with no leading v.
version=${1:-}
version=${version#v}
number='(0|[1-9][0-9]*)'
label="($number|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
[[ $version =~ ^$number\.$number\.$number(-$label(\.$label)*)?$ ]] || usage
shift
(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
for platform; do
	[[ $platform =~ ^[a-z0-9]+/[a-z0-9]+$ ]] || usage
done

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${DIST:=$root/dist}"
dist=$(cd "$DIST" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$root"

tar_flags=(--format=ustar)
if [[ $(tar --version) == *GNU* ]]; then
	epoch=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
	tar_flags+=(--sort=name --owner=0 --group=0 --numeric-owner "--mode=u+w,go-w,a+rX" "--mtime=@$epoch")
fi

for platform; do
	name=fuseline_${version}_${platform/\//_}
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
		-ldflags "-s -w -X github.com/fuseline/fuseline/internal/version.Number=$version" \
		-o "$stage/$name/" ./cmd/...
	for extra in README.md SECURITY.md LICENSE docs; do
		if [[ -e $extra ]]; then cp -R "$extra" "$stage/$name/"; fi
	done
	tar -C "$stage" "${tar_flags[@]}" -cf - "$name" | gzip -n >"$stage/$name.tar.gz"
	mv "$stage/$name.tar.gz" "$dist/"
	rm -r "${stage:?}/$name"
	echo "$dist/$name.tar.gz"
done

checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
cd "$dist"
"${checksum[@]}" "fuseline_${version}"_*.tar.gz >"fuseline_${version}_checksums.txt"
echo "$dist/fuseline_${version}_checksums.txt"
