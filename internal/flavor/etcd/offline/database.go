package offline

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/protobuf/proto"
)

const rootRole = "root"

// checkDigest checks and removes the SHA-256 with which etcd ends a snapshot.
func checkDigest() error {
	file, err := os.OpenFile(Database, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	sum, size := sha256.New(), max(0, info.Size()-sha256.Size)
	if _, err := io.CopyN(sum, file, size); err != nil {
		return err
	}
	if given, err := io.ReadAll(file); err != nil || !bytes.Equal(given, sum.Sum(nil)) {
		return cmp.Or(err, errors.New("the snapshot does not have the SHA-256 that etcd gave it"))
	}
	return file.Truncate(size)
}

// reassign takes out of the database all that ties it to its cluster and to a version of etcd, and gives it
// one member. Its keys, leases and accounts stay.
func reassign(job Job, founder *membership.Member) (authenticated bool, err error) {
	member, err := json.Marshal(founder)
	if err != nil {
		return false, err
	}
	db, err := bolt.Open(Database, 0o600, nil)
	if err != nil {
		return false, fmt.Errorf("cannot open the database: %w", err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		var faults []error
		for fault := range tx.Check() {
			faults = append(faults, fault)
		}
		meta, keys := tx.Bucket(schema.Meta.Name()), tx.Bucket(schema.Key.Name())
		switch {
		case len(faults) > 0:
			return fmt.Errorf("the database is damaged: %w", faults[0])
		case meta == nil || keys == nil:
			return errors.New("the database is not etcd's")
		}
		for _, name := range [][]byte{schema.Members.Name(), schema.MembersRemoved.Name(), schema.Cluster.Name(), schema.Alarm.Name()} {
			if tx.Bucket(name) != nil {
				faults = append(faults, tx.DeleteBucket(name))
			}
			_, err := tx.CreateBucket(name)
			faults = append(faults, err)
		}
		for _, name := range [][]byte{schema.MetaTermKeyName, schema.MetaConfStateName, schema.MetaStorageVersionName} {
			faults = append(faults, meta.Delete(name))
		}
		if err := errors.Join(faults...); err != nil {
			return err
		}
		faults = append(faults,
			meta.Put(schema.MetaConsistentIndexKeyName, binary.BigEndian.AppendUint64(nil, firstEntry)),
			tx.Bucket(schema.Members.Name()).Put(schema.BackendMemberKey(founder.ID), member))
		if auth := tx.Bucket(schema.Auth.Name()); auth != nil {
			authenticated = bytes.Equal(auth.Get(schema.AuthEnabledKeyName), []byte{1})
		}
		if authenticated && job.User != "" {
			faults = append(faults, setAccount(tx.Bucket(schema.AuthUsers.Name()), job.User, job.Password))
		}
		return errors.Join(append(faults, skipRevisions(meta, keys, job.Revision))...)
	})
	return authenticated, errors.Join(err, db.Close())
}

func skipRevisions(meta, keys *bolt.Bucket, seen int64) error {
	last, _ := keys.Cursor().Last()
	for _, revision := range [][]byte{last, meta.Get(schema.ScheduledCompactKeyName), meta.Get(schema.FinishedCompactKeyName)} {
		if revision != nil {
			seen = max(seen, mvcc.BytesToBucketKey(revision).Main)
		}
	}
	next := mvcc.RevToBytes(mvcc.Revision{Main: seen + RevisionGap}, mvcc.NewRevBytes())
	return errors.Join(meta.Put(schema.ScheduledCompactKeyName, next), meta.Put(schema.FinishedCompactKeyName, next))
}

// setAccount lets ebb in with the password that the group has now, which the data may be too old to know.
func setAccount(users *bolt.Bucket, name, password string) (err error) {
	user := &authpb.User{}
	if err := proto.Unmarshal(users.Get([]byte(name)), user); err != nil {
		return fmt.Errorf("cannot read the account %s: %w", name, err)
	}
	user.Name, user.Options = []byte(name), &authpb.UserAddOptions{}
	user.Roles = slices.Compact(slices.Sorted(slices.Values(append(user.Roles, rootRole))))
	if user.Password, err = bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost); err != nil {
		return err
	}
	data, err := proto.Marshal(user)
	if err != nil {
		return err
	}
	return users.Put(user.Name, data)
}
