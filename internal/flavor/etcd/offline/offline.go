// Package offline works on the files of an etcd member that does not run. It runs as "ebb etcd offline",
// in a process of its own, because etcd's libraries exit on a damaged file and map whole databases.
package offline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
)

// Job is what to do with the file Database in the working folder. It comes as JSON on standard input.
type Job struct {
	// Logs names write-ahead logs, oldest first. What the database lacks of them is applied.
	Logs []string
	// User and Password become an administrator's account, if the data has authentication on.
	User, Password string
	// Revision is the highest that clients may have seen elsewhere.
	Revision int64
	// Founder is the member that the result is for. Without one, a server is started on it to count its keys.
	Founder Founder
}

// Founder is the first member of a new cluster. Token makes its IDs unlike those of any other.
type Founder struct{ Name, PeerURL, Token string }

// Report is the result, as JSON on standard output.
type Report struct {
	Keys          int64
	Authenticated bool
}

// A job turns the file Database into Folder, a data folder from which any version of etcd founds a cluster.
const (
	Database = "db"
	Folder   = "data"
)

// RevisionGap is added to the revision, and all before it counts as compacted. Watchers then read
// everything again, where they would otherwise keep what the new cluster does not have.
const RevisionGap = 1_000_000_000

// Main does a job, and exits.
func Main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(in io.Reader, out io.Writer) (err error) {
	var job Job
	if err := json.NewDecoder(in).Decode(&job); err != nil {
		return err
	}
	if len(job.Logs) == 0 {
		err = checkDigest()
	} else {
		err = replay(job.Logs)
	}
	if err != nil {
		return err
	}
	cluster, err := newCluster(cmp.Or(job.Founder, throwaway()))
	if err != nil {
		return err
	}
	var report Report
	if report.Authenticated, err = reassign(job, cluster.Members()[0]); err == nil {
		err = found(cluster)
	}
	if err == nil && job.Founder == (Founder{}) {
		report.Keys, err = serve()
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(report)
}
