package generate

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

// A cluster has what an earlier release derived, so this spells HKDF out.
func TestSecretsAreDerivedAsInEveryRelease(t *testing.T) {
	mac := func(key []byte, text string) []byte {
		sum := hmac.New(sha256.New, key)
		sum.Write([]byte(text))
		return sum.Sum(nil)
	}
	for name, label := range map[string]string{"": "secret \x01", "cookie": "secret cookie\x01"} {
		if got, err := Secret("seed", name); err != nil || got != hex.EncodeToString(mac(mac(make([]byte, 32), "seed"), label)[:20]) {
			t.Errorf("%q is %s: %v", name, got, err)
		}
	}
	if _, err := Password(""); !errors.Is(err, ErrNoSeed) {
		t.Errorf("without a seed: %v", err)
	}
}

func TestCertificatesRepeatAndKeysDiffer(t *testing.T) {
	c := &model.Credentials{Seeds: model.Seeds{Authority: "seed"}}
	issue := func(id string) (string, string) {
		authority, errAuthority := NewAuthority(c.Authority)
		key, errKey := MemberKey(c, id)
		if err := errors.Join(errAuthority, errKey); err != nil {
			t.Fatal(err)
		}
		certificate, err := authority.Issue(Subject{Key: key, Hosts: []string{"a"}, Issued: time.Unix(2e9, 0), Life: time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		return authority.PEM + certificate, key.PEM
	}
	first, key := issue("one")
	if again, _ := issue("one"); again != first {
		t.Error("the same input gives another certificate")
	}
	if sum := sha256.Sum256([]byte(first + key)); hex.EncodeToString(sum[:8]) != "3ccad7c6971bbcea" {
		t.Errorf("clusters would get another authority or key: %x", sum[:8])
	}
	_, other := issue("two")
	c.Rekeyed++
	if _, next := issue("one"); other == key || next == key {
		t.Error("a key is used twice")
	}
}

func TestAClientWithoutACommonNameStillHasASubject(t *testing.T) {
	c := &model.Credentials{Seeds: model.Seeds{Authority: "seed"}}
	authority, errAuthority := NewAuthority(c.Authority)
	key, errKey := ClientKey(c, "one")
	if err := errors.Join(errAuthority, errKey); err != nil {
		t.Fatal(err)
	}
	certificate, errIssue := authority.Issue(Subject{Key: key, Issued: time.Unix(2e9, 0), Life: time.Hour})
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key.PEM))
	if err = errors.Join(errIssue, err); err != nil {
		t.Fatal(err)
	}
	if subject := pair.Leaf.Subject; subject.CommonName != "" || subject.String() == "" {
		t.Errorf("the subject is %q", subject)
	}
}
