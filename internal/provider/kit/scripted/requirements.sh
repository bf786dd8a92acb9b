# Checks of a machine, for after instance.sh. Each fails with a sentence, and changes nothing.

has_tools() {
	missing=
	for tool; do command -v -- "$tool" >/dev/null || missing="$missing, $tool"; done
	[ -z "$missing" ] || fail "its PATH lacks ${missing#, }"
}

has_program() {
	case $1 in
	*/*) [ -f "$1" ] && [ -x "$1" ] || fail "$1 does not exist, or is not executable" ;;
	*) command -v -- "$1" >/dev/null || fail "there is no $1 in its PATH, which is $PATH" ;;
	esac
}

# has_platform SYSTEM ARCHITECTURE MACHINE: the last is what uname calls the architecture.
has_platform() {
	[ "$(uname -sm | tr A-Z a-z)" = "$1 $3" ] || fail "it is $(uname -sm), and the server that is built into this ebb is for $1/$2"
}

# has_processor ARTIFACT MACHINE...
has_processor() {
	artifact=$1
	shift
	case " $* " in *" $(uname -m) "*) ;; *) fail "it is $(uname -m), and artifact $artifact has no file for that" ;; esac
}

# nearest sets $folder to $base, or to its nearest parent that exists.
nearest() {
	folder=$base
	while [ -n "$folder" ] && [ ! -e "$folder" ]; do folder=${folder%/*}; done
	folder=${folder:-/}
}

can_write() {
	nearest
	[ -d "$folder" ] && [ -w "$folder" ] && [ -x "$folder" ] || fail "user $(id -un) cannot write to $folder, and ebb keeps instances in $base"
}

# has_room LOW HIGH fails if the free MiB are at least LOW and less than HIGH.
has_room() {
	nearest
	free=$(df -Pk "$folder" | sed -n '$s/.* \([0-9][0-9]*\)  *[0-9-][0-9]*%* .*/\1/p')
	[ -n "$free" ] || { [ "$1" != 0 ] && return; } || fail "df does not say how much room $folder has"
	[ $((free / 1024)) -lt "$1" ] || [ $((free / 1024)) -ge "$2" ] || fail "$base has only $((free / 1024)) MiB free"
}

# mounted sets $kind and $options of the file system that holds $base, where Linux tells them.
mounted() {
	nearest
	point=$(df -P "$folder" | sed -n '$s/.* [0-9-][0-9]*%*  *\//\//p') kind= options=
	[ -r /proc/mounts ] || return 0
	while read -r _ path its_kind its_options _; do
		[ "$(printf %b "$path")" != "$point" ] || kind=$its_kind options=$its_options
	done </proc/mounts
}

is_lasting() {
	mounted
	case $kind in tmpfs | ramfs) fail "$base is in memory ($kind), so a reboot erases its volumes" ;; esac
}

allows_programs() {
	mounted
	case ,$options, in *,noexec,*) fail "$base is mounted with noexec, and ebb copies programs there" ;; esac
}
