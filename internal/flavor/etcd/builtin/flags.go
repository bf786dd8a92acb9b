package builtin

import (
	"errors"
	"flag"
	"fmt"

	"go.etcd.io/etcd/pkg/v3/flags"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

var errVersion = errors.New("the version was asked for")

// parse reads etcd's flags, and its ETCD_ variables for those that are not given.
func parse(args []string) (*embed.Config, error) {
	c := embed.NewConfig()
	set := flag.NewFlagSet("ebb etcd", flag.ContinueOnError)
	c.AddFlags(set)
	set.StringVar(&c.ClusterState, "initial-cluster-state", embed.ClusterStateFlagNew, "Whether the cluster is 'new' or 'existing'.")
	showVersion := set.Bool("version", false, "Print the version and exit.")
	if err := set.Parse(args); err != nil {
		return nil, err
	}
	switch {
	case *showVersion:
		return nil, errVersion
	case set.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag", set.Arg(0))
	}
	log, err := zap.NewProduction(zap.IncreaseLevel(zap.WarnLevel))
	if err != nil {
		return nil, err
	}
	if err := flags.SetFlagsFromEnv(log, "ETCD", set); err != nil {
		return nil, err
	}
	set.Visit(func(f *flag.Flag) { c.FlagsExplicitlySet[f.Name] = true })
	readLists(c, set)
	if c.Dir == "" {
		return nil, errors.New("give --data-dir or ETCD_DATA_DIR")
	}
	if !flags.IsSet(set, "initial-cluster") {
		c.InitialCluster = c.InitialClusterFromName(c.Name)
	}
	if c.WarningUnaryRequestDuration == 0 {
		c.WarningUnaryRequestDuration = embed.DefaultWarningUnaryRequestDuration
	}
	return c, c.Validate()
}

// readLists copies the flags that AddFlags defines without binding them to a field.
func readLists(c *embed.Config, set *flag.FlagSet) {
	c.ListenClientUrls = flags.UniqueURLsFromFlag(set, "listen-client-urls")
	c.ListenClientHttpUrls = flags.UniqueURLsFromFlag(set, "listen-client-http-urls")
	c.ListenMetricsUrls = flags.UniqueURLsFromFlag(set, "listen-metrics-urls")
	c.ListenPeerUrls = flags.UniqueURLsFromFlag(set, "listen-peer-urls")
	c.AdvertiseClientUrls = flags.UniqueURLsFromFlag(set, "advertise-client-urls")
	c.AdvertisePeerUrls = flags.UniqueURLsFromFlag(set, "initial-advertise-peer-urls")

	c.CipherSuites = flags.StringsFromFlag(set, "cipher-suites")
	c.ClientTLSInfo.AllowedHostnames = flags.StringsFromFlag(set, "client-cert-allowed-hostname")
	c.PeerTLSInfo.AllowedHostnames = flags.StringsFromFlag(set, "peer-cert-allowed-hostname")
	c.PeerTLSInfo.AllowedCNs = flags.StringsFromFlag(set, "peer-cert-allowed-cn")
	c.HostWhitelist = flags.UniqueStringsMapFromFlag(set, "host-whitelist")
	c.CORS = flags.UniqueURLsMapFromFlag(set, "cors")

	c.LogOutputs = flags.UniqueStringsFromFlag(set, "log-outputs")
	c.MaxConcurrentStreams = flags.Uint32FromFlag(set, "max-concurrent-streams")
}
