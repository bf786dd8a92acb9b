package postgres

import (
	"encoding/json"
	"errors"
	"net"
	"path"
	"strconv"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/postgres/runner"
)

// config is Patroni's own file. JSON is YAML too.
type config struct {
	Scope   string `json:"scope"`
	Name    string `json:"name"`
	RestAPI struct {
		endpoint
		Authentication login  `json:"authentication"`
		CertFile       string `json:"certfile,omitempty"`
		KeyFile        string `json:"keyfile,omitempty"`
	} `json:"restapi"`
	Ctl struct {
		CACert string `json:"cacert,omitempty"`
	} `json:"ctl"`
	Etcd3 struct {
		login
		Host string `json:"host"`
	} `json:"etcd3"`
	Bootstrap  *bootstrap `json:"bootstrap,omitempty"`
	PostgreSQL struct {
		endpoint
		DataDir        string `json:"data_dir"`
		BinDir         string `json:"bin_dir,omitempty"`
		PGPass         string `json:"pgpass"`
		Authentication struct {
			Superuser   login `json:"superuser"`
			Replication login `json:"replication"`
		} `json:"authentication"`
		Parameters map[string]string `json:"parameters"`
		BaseBackup map[string]string `json:"basebackup"`
	} `json:"postgresql"`
	Watchdog struct {
		Mode string `json:"mode"`
	} `json:"watchdog"`
	Tags tags `json:"tags"`
}

type endpoint struct {
	Listen  string `json:"listen"`
	Address string `json:"connect_address"`
}

type login struct {
	User     string `json:"username"`
	Password string `json:"password"`
	SSLMode  string `json:"sslmode,omitempty"`
	RootCert string `json:"sslrootcert,omitempty"`
}

type bootstrap struct {
	DCS    *dynamic `json:"dcs"`
	InitDB []any    `json:"initdb"`
}

type tags struct {
	NoFailover    bool `json:"nofailover"`
	NoSync        bool `json:"nosync"`
	NoLoadBalance bool `json:"noloadbalance"`
}

func dataDir(in *model.InstanceInfo) string { return path.Join(in.Volumes[dataVolume].Path, "pgdata") }

// Configure writes Patroni's file. Only a founder that has yet to join may make a new database.
func (f *flavor) Configure(c *model.Cluster, s *model.Launch) error {
	u, err := layout.Main(s)
	if err != nil {
		return err
	}
	own, errOwn := secret(c, superuser)
	replication, errReplication := secret(c, replicator)
	if err := errors.Join(errOwn, errReplication); err != nil {
		return err
	}
	at := func(port string) endpoint {
		return endpoint{net.JoinHostPort(layout.ListenAddress(s.InstanceInfo, u), strconv.Itoa(s.Ports[port])), layout.Endpoint(s.InstanceInfo, port)}
	}
	k := config{Scope: idOf(c, s.InstanceInfo).scope, Name: kit.UniqueName(s.InstanceInfo), Tags: tags{s.Draining(), s.Draining(), s.Draining()}}
	k.RestAPI.endpoint, k.RestAPI.Authentication = at(apiPort), login{User: superuser, Password: own}
	k.Etcd3.Host, k.Etcd3.login = "127.0.0.1:"+strconv.Itoa(s.Ports[storePort]), k.RestAPI.Authentication
	k.Watchdog.Mode = "off" // several members may share a machine, and one must not reset it
	pg := &k.PostgreSQL
	pg.endpoint, pg.DataDir, pg.BinDir, pg.PGPass = at(sqlPort), dataDir(s.InstanceInfo), f.BinDir, path.Join(s.Volumes[dataVolume].Path, "pgpass")
	pg.Authentication.Superuser, pg.Authentication.Replication = k.RestAPI.Authentication, login{User: replicator, Password: replication}
	pg.Parameters, pg.BaseBackup = map[string]string{"unix_socket_directories": ""}, map[string]string{"checkpoint": "fast"}
	if s.Bootstrap && c.ID == "" {
		k.Bootstrap = &bootstrap{DCS: f.wanted(c), InitDB: []any{"data-checksums", map[string]string{"encoding": "UTF8"}, map[string]string{"auth": "scram-sha-256"}}}
	}
	if f.TLS != nil {
		if err := f.configureTLS(c, s.InstanceInfo, u, &k); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(k, "", "  ")
	if err != nil {
		return err
	}
	file, err := layout.AddFile(u, runner.ConfigFile, string(text)+"\n")
	u.Command = append(u.Command, file)
	return err
}

func (f *flavor) configureTLS(c *model.Cluster, in *model.InstanceInfo, u *model.Unit, k *config) error {
	pem, err := f.TLS.Member(c, in)
	if err != nil {
		return err
	}
	ca, errCA := layout.AddFile(u, "ca.pem", pem.CA)
	cert, errCert := layout.AddFile(u, "cert.pem", pem.Cert)
	key, errKey := layout.AddFile(u, "key.pem", pem.Key)
	k.RestAPI.CertFile, k.RestAPI.KeyFile, k.Ctl.CACert = cert, key, ca
	pg := &k.PostgreSQL
	pg.Parameters["ssl"], pg.Parameters["ssl_cert_file"], pg.Parameters["ssl_key_file"] = "on", cert, key
	// Patroni must reach its own server even with an expired certificate, or it could not load a new one.
	pg.Authentication.Superuser.SSLMode = "prefer"
	pg.Authentication.Replication.SSLMode, pg.Authentication.Replication.RootCert = "verify-ca", ca
	return errors.Join(errCA, errCert, errKey)
}
