package ebbtest

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
)

// FreeAddress returns a loopback address that nothing listens on, outside the ranges that ebb and
// the kernel pick from.
func FreeAddress() string {
	for {
		address := "127.0.0.1:" + strconv.Itoa(10000+rand.IntN(10000))
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
}

// Served is a controller that a test has started in the foreground.
type Served struct {
	*User
	Name, Address string
	PID           int
}

// Serve starts a controller with a remote API, in the home of that name.
func (u *User) Serve(homeName string, args ...string) Served {
	u.T.Helper()
	s := Served{User: u.WithHome(homeName), Address: FreeAddress()}
	log, err := os.Create(filepath.Join(u.Root, homeName+".log"))
	if err != nil {
		u.T.Fatal(err)
	}
	defer log.Close()
	cmd := s.Command(u.T.Context(), append([]string{"serve", "--listen", s.Address}, args...)...)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		u.T.Fatal(err)
	}
	s.PID = cmd.Process.Pid
	u.T.Cleanup(func() {
		if _ = cmd.Wait(); u.T.Failed() { // the test's context has killed it
			said, _ := os.ReadFile(log.Name())
			u.T.Logf("%s:\n%s", homeName, said)
		}
	})
	u.Await(homeName+" to take its place", func() bool {
		s.Name = s.Own().Name
		return s.Own().Present
	})
	return s
}

// Own returns the controller's own word on how it stands, or nothing if it does not answer.
func (s Served) Own() api.Controller {
	client := api.Local(home.Dir(s.Home).Dial)
	defer client.Close()
	own, err := api.Get[api.Controller](context.Background(), client, "/v1/controller", nil)
	if err != nil {
		return api.Controller{}
	}
	return *own
}

// Signal sends the controller one.
func (s Served) Signal(signal syscall.Signal) {
	if err := syscall.Kill(s.PID, signal); err != nil {
		s.T.Fatal(err)
	}
}

// Lead returns once s leads.
func (s Served) Lead() {
	s.Await(s.Name+" to lead", func() bool {
		return s.Own().Leading || s.Try("controllers", "lead", s.Name).Code == 0 && s.Own().Leading
	})
}

// Trio grows a lone controller that has state into three, which run in the instances selves if given.
func (u *User) Trio(selves ...string) (first, second, third Served) {
	u.T.Helper()
	token := strings.TrimSpace(u.Run("token", "create", "grow", "--join"))
	u.Run("shutdown")
	selves = append(selves, "", "", "")
	first = u.Serve("home", "--peer", FreeAddress(), "--self", selves[0])
	joiner := u.WithHome("unused")
	joiner.Env = append(joiner.Env, "EBB_TOKEN="+token)
	second = joiner.Serve("second", "--peer", FreeAddress(), "--join", first.Address, "--self", selves[1])
	third = joiner.Serve("third", "--peer", FreeAddress(), "--join", second.Address, "--self", selves[2])
	return first, second, third
}

// Remote returns the same user on another machine, who has a new token that is made with these flags.
func (s Served) Remote(name string, flags ...string) *User {
	s.T.Helper()
	remote := s.WithHome("of-" + name)
	remote.Env = []string{"EBB_SERVER=" + s.Address, "EBB_TOKEN=" + strings.TrimSpace(s.Run(append([]string{"token", "create", name}, flags...)...))}
	return remote
}
