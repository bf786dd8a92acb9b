package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"reflect"

	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/control/store"
)

// settingsFile keeps the Settings, so that a controller started by another command is the same one.
const settingsFile = "serve.json"

// Settings are the options that a home remembers.
type Settings struct {
	// Listen is the address of the remote API, and Peer that of the embedded store. Advertise is the
	// host that others reach both at, if it is not theirs.
	Listen    string `json:"listen,omitempty"`
	Peer      string `json:"peer,omitempty"`
	Advertise string `json:"advertise,omitempty"`
	// Etcd lists the endpoints of an external store, and the three after it are files in PEM.
	Etcd     []string `json:"etcd,omitempty"`
	EtcdCA   string   `json:"etcdCa,omitempty"`
	EtcdCert string   `json:"etcdCert,omitempty"`
	EtcdKey  string   `json:"etcdKey,omitempty"`
	// Self names the instances that the controller runs in, by ID or as targets.
	Self []string `json:"self,omitempty"`
	// Webhook is told of each halt and each change that ends. It may hold a secret, and is not kept.
	Webhook string `json:"-"`
}

// SavedSettings returns what the home's last controller was started with.
func SavedSettings(dir home.Dir) (saved Settings, err error) {
	data, err := os.ReadFile(dir.Path(settingsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		return saved, fmt.Errorf("cannot read %s: %w", dir.Path(settingsFile), err)
	}
	return saved, nil
}

// Check returns what is wrong with the options, or nil.
func (o *Options) Check() error {
	switch external := len(o.Etcd) > 0; {
	case external && (o.Peer != "" || len(o.Join) > 0):
		return errors.New("--etcd takes the place of the embedded store, so it goes with neither --peer nor --join")
	case external && store.Exists(o.Home.Store()):
		return fmt.Errorf("%s has a store of its own; to move it, `ebb backup`, serve --etcd from an empty home, and `ebb restore`", o.Home)
	case o.Peer != "" && o.Listen == "":
		return errors.New("--peer needs --listen, where the other controllers forward requests to")
	case len(o.Join) > 0 && o.Peer == "":
		return errors.New("--join needs --listen and --peer")
	case (o.EtcdCert == "") != (o.EtcdKey == ""):
		return errors.New("--etcd-cert and --etcd-key go together")
	}
	for _, address := range []string{o.Listen, o.Peer} {
		host, _, err := net.SplitHostPort(address)
		ip, _ := netip.ParseAddr(host)
		switch {
		case address == "":
		case err != nil || host != "" && !ip.IsValid():
			return fmt.Errorf("%q is not an address such as 192.0.2.1:7070", address)
		case (host == "" || ip.IsUnspecified()) && o.Advertise == "" && (o.Peer != "" || len(o.Etcd) > 0):
			return fmt.Errorf("other controllers cannot dial %s; name this machine with --advertise", address)
		}
	}
	if hook, err := url.Parse(o.Webhook); o.Webhook != "" && (err != nil || hook.Scheme != "http" && hook.Scheme != "https") {
		return errors.New("the webhook must be an http or https URL")
	}
	return nil
}

// remember saves settings that have changed. They have been seen to work.
func (s *server) remember() error {
	saved, err := SavedSettings(s.Home)
	if saved.Webhook = s.Webhook; err != nil || reflect.DeepEqual(saved, s.Settings) {
		return err
	}
	return s.save(s.Home)
}

func (s *Settings) save(dir home.Dir) error {
	data, _ := json.MarshalIndent(s, "", "  ") // strings only
	return dir.Write(settingsFile, append(data, '\n'))
}

// advertised returns the address at which others reach one that is listened on.
func (s *Settings) advertised(address string) string {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return ""
	}
	return net.JoinHostPort(cmp.Or(s.Advertise, host), port)
}
