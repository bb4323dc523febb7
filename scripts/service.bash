# shellcheck shell=bash
# What scripts/postgres and scripts/zookeeper share. Each defines name, port, install,
# prepare (once for a folder), launch, ready, halt and address, then calls main.

die() {
	echo "scripts/$name: $1" >&2
	exit "${2:-1}"
}

usage() {
	cat <<USAGE
Runs $title from Debian's package on loopback, for tests and benchmarks.

  scripts/$name start [flags]      start it, wait until it serves, print its address
  scripts/$name stop [--dir D]     stop it and delete its data and log
  scripts/$name kill [--dir D]     end it as a crash would, and keep its data
  scripts/$name restart [--dir D]  start it again with its data, killing it first if it runs
  scripts/$name client [--dir D] ARGS...  run $client against it
  scripts/$name install            only install it (start does so when needed)

Flags of start:
  --port P      default $port
  --dir D       folder for settings, data and server.log (default $dir)
  --owner PID   stop it when this process ends, however it ends
USAGE
}

apt_install() {
	command -v apt-get >/dev/null || die "$title is missing, and so is apt-get: install Debian's $*"
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
	((EUID == 0)) || apt=(sudo "${apt[@]}")
	"${apt[@]}" update >&2
	"${apt[@]}" install -y --no-install-recommends "$@" >&2
}

# running also checks the command line, since a recorded pid may have been reused.
running() {
	[[ -f $dir/pid && $(ps -ww -o args= -p "$(<"$dir/pid")") == *"$dir/"* ]]
}

# detach COMMAND... gives the server a session of its own, so that it outlives the caller's terminal.
detach() {
	setsid "$@" >>"$dir/server.log" 2>&1 </dev/null &
	echo $! >"$dir/pid"
	disown
}

serve() {
	local deadline=$((SECONDS + 120))
	launch
	until ready; do
		if ((SECONDS > deadline)) || ! kill -0 "$(<"$dir/pid")" 2>/dev/null; then
			tail -n 30 "$dir/server.log" >&2
			end
			die "it did not start: see $dir/server.log"
		fi
		sleep 0.1
	done
}

end() {
	running || return 0
	local pid
	pid=$(<"$dir/pid")
	halt "$pid"
	while [[ $(ps -L -o stat= -p "$pid") =~ [RSDT] ]]; do sleep 0.05; done
	rm -f "$dir/pid"
}

# stop deletes only what start made.
stop() {
	[[ -f $dir/$name.port ]] || return 0
	end
	rm -rf "$dir/data" "$dir"/{pid,server.log,settings,run,"$name.port"}
	rmdir "$dir" 2>/dev/null || true
}

# follow_owner RUN ends with the server, and spares a later one in the same folder.
follow_owner() {
	trap '' HUP INT TERM
	while grep -qsx "$1" "$dir/run"; do
		kill -0 "$owner" || stop
		sleep 1
	done
}

start() {
	! running || die "one runs in $dir: stop it, or choose another --dir"
	! (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null || die "port $port is in use: choose another --port"
	install
	stop
	mkdir -p "$dir"
	[[ -z $(ls -A "$dir") ]] || die "$dir is not empty: choose another --dir"
	echo "$port" >"$dir/$name.port"
	echo $$ >"$dir/run"
	if [[ -n $owner ]]; then
		follow_owner $$ >/dev/null 2>&1 </dev/null &
	fi
	prepare
	serve
	address
}

recall() {
	[[ -f $dir/$name.port ]] || die "nothing was started in $dir"
	port=$(<"$dir/$name.port")
}

main() {
	local command=${1:---help}
	shift || true
	# Not under the home folder, which a server that drops root could not enter.
	dir=${TMPDIR:-/tmp}/spout-$name-$EUID owner=
	while [[ ${1:-} =~ ^--(dir|port|owner)$ ]]; do
		(($# > 1)) || die "$1 needs a value" 2
		case $1 in
		--dir) dir=$(realpath -m "$2") ;;
		--owner) [[ $2 =~ ^[1-9][0-9]*$ ]] && owner=$2 || die "--owner is a process id, not '$2'" 2 ;;
		--port) [[ $2 =~ ^[1-9][0-9]{0,4}$ ]] && (($2 <= 65535)) && port=$2 || die "--port is 1 to 65535, not '$2'" 2 ;;
		esac
		shift 2
	done
	[[ $command == client || $# == 0 ]] || die "unknown argument '$1': see scripts/$name --help" 2
	case $command in
	start | stop | install) $command ;;
	kill | restart | client) recall ;;&
	kill | restart) end ;;&
	restart) serve ;;
	kill) ;;
	client) run_client "$@" ;;
	-h | --help | help) usage ;;
	*) die "unknown command '$command': see scripts/$name --help" 2 ;;
	esac
}
