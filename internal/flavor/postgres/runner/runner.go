// Package runner is `ebb patroni`, the main unit of the postgres flavor. It runs Patroni, and does two things
// that Patroni does not:
//
//   - Patroni reads the addresses of its store only at its start. The runner gives it one on loopback, and
//     passes its requests on to the members that the store has now.
//   - PostgreSQL has a session of its own, and would go on taking writes after Patroni's end. The runner
//     ends it then, even if the runner itself was killed. One that has outlived all that is ended before the next start.
package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	// Command is the argument with which ebb's binary becomes the runner. Patroni's command follows it.
	Command = "patroni"
	// ConfigFile is Patroni's, and StoreFile says how to reach the store. Both are among the unit's files.
	ConfigFile = "patroni.yml"
	StoreFile  = "store.json"
)

// config is what the runner needs of ConfigFile.
type config struct {
	Scope string `json:"scope"`
	Name  string `json:"name"`
	Etcd3 struct {
		Host     string `json:"host"`
		Password string `json:"password"`
	} `json:"etcd3"`
	PostgreSQL struct {
		DataDir string `json:"data_dir"`
	} `json:"postgresql"`
}

// Main runs Patroni to its end, and returns the exit code.
func Main(command []string) int {
	code, err := run(command, os.Getenv("EBB_FILES"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "ebb:", err)
		return 1
	}
	return code
}

func run(command []string, files string) (int, error) {
	if os.Geteuid() == 0 {
		return 0, errors.New("PostgreSQL does not run as root: give the unit a `user` with the systemd provider, or run it as another user")
	}
	var k config
	data, err := os.ReadFile(filepath.Join(files, ConfigFile))
	if err == nil {
		err = json.Unmarshal(data, &k)
	}
	if err != nil || len(command) == 0 {
		return 0, fmt.Errorf("this command is for units of the postgres flavor: %w", err)
	}
	listener, err := net.Listen("tcp", k.Etcd3.Host)
	if err != nil {
		return 0, err
	}
	store := newRelay(filepath.Join(files, StoreFile), "http://"+k.Etcd3.Host, k.Etcd3.Password)
	go func() { _ = (&http.Server{Handler: store, ReadHeaderTimeout: time.Minute}).Serve(listener) }() // until the process ends

	// A Patroni that finds a primary running drops its synchronous replica, while the store goes on naming
	// that as the one with every write.
	endLeftover, err := watch(0, k.PostgreSQL.DataDir)
	if err != nil {
		return 0, err
	}
	endLeftover()

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	patroni := exec.Command(command[0], command[1:]...)
	patroni.Stdout, patroni.Stderr = os.Stdout, os.Stderr
	if err := patroni.Start(); err != nil {
		return 0, err
	}
	go func() {
		for sig := range signals {
			if _ = patroni.Process.Signal(sig); sig != syscall.SIGHUP { // it may have just ended
				go finishStop(patroni.Process, k.PostgreSQL.DataDir)
			}
		}
	}()
	endServer, err := watch(patroni.Process.Pid, k.PostgreSQL.DataDir)
	if err != nil {
		return 0, errors.Join(err, patroni.Process.Kill())
	}
	_ = patroni.Wait() // its exit code tells
	endServer()
	store.deregister("/service/" + k.Scope + "/members/" + k.Name)
	return patroni.ProcessState.ExitCode() & 0xff, nil
}

// lingering is how many seconds a Patroni that has been told to stop has to stop its server, and then to end.
const lingering = 10

// finishStop takes over from a Patroni that hangs in its stop, as it does if the signal meets a start of the
// server. It asks the server for a fast shutdown, however long that takes, and kills Patroni after it.
func finishStop(patroni *os.Process, dataDir string) {
	for waited, without := 0, 0; without < lingering; waited, without = waited+1, without+1 {
		time.Sleep(time.Second)
		order := "0"
		if waited >= lingering {
			order = "INT"
		}
		if exec.Command("sh", "-c", findServer+`is_server && kill -s "$2" "$server"`, "ebb", dataDir, order).Run() == nil {
			without = 0
		}
	}
	_ = patroni.Kill() // it may have just ended
}

// findServer defines is_server for the data folder in $1. A process ID in the server's file may be old, so
// it counts only for a process that works in that folder, where that can be seen.
const findServer = `data=$1
server=$(head -n 1 "$data/postmaster.pid") && [ "$server" -gt 1 ] || exit 1
is_server() { if [ -d /proc/self ]; then [ "/proc/$server/cwd" -ef "$data" ]; else ps -o comm= -p "$server" | grep -q postgres; fi; }
`

// watchScript waits for a word that Patroni has ended, or for the end of the runner.
const watchScript = `trap '' TERM HUP INT
read -r ended || [ "$2" = 0 ] || kill -s KILL "$2"
` + findServer + `is_server && kill -s QUIT "$server" && kill -s CONT "$server" || exit 0
while is_server; do sleep 0.1; done
`

// watch starts a shell in a session of its own that ends the server, once end is called or this process dies.
// In that case it ends Patroni too, unless patroni is 0.
func watch(patroni int, dataDir string) (end func(), err error) {
	shell := exec.Command("sh", "-c", watchScript, "ebb-watches-postgres", dataDir, strconv.Itoa(patroni))
	shell.SysProcAttr, shell.Dir = &syscall.SysProcAttr{Setsid: true}, "/"
	input, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	return func() {
		fmt.Fprintln(input, "ended")
		_ = shell.Wait() // it has nothing to say
	}, err
}
