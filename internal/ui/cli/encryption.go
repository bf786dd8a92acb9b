package cli

import (
	"bytes"
	"io"
	"os"

	"filippo.io/age"

	"example.com/ebb/internal/adapter/snapshot"
)

// parseRecipients reads age recipients. With none, it returns none.
func parseRecipients(texts []string) ([]age.Recipient, error) {
	recipients, err := snapshot.Recipients(texts)
	if err != nil {
		return nil, exitf(exitUsage, "--encrypt-to takes a public key of age, which begins with age1; `age-keygen` makes one")
	}
	return recipients, nil
}

// encrypt returns the data in age's format, or as it is without recipients.
func encrypt(data []byte, recipients []age.Recipient) ([]byte, error) {
	if len(recipients) == 0 {
		return data, nil
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, recipients...)
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(data); err != nil {
		return nil, err
	}
	err = w.Close()
	return sealed.Bytes(), err
}

// readBackup reads a backup, which is encrypted if a file of identities is named.
func readBackup(path, identityFile string) ([]byte, error) {
	data, err := os.ReadFile(path)
	switch {
	case err != nil:
		return nil, exitf(exitUsage, "cannot read the backup: %v", err)
	case identityFile == "" && bytes.HasPrefix(data, []byte("age-encryption.org/")):
		return nil, exitf(exitUsage, "%s is encrypted; name the file of its private key with --identity", path)
	case identityFile == "":
		return data, nil
	}
	keys, err := os.ReadFile(identityFile)
	if err != nil {
		return nil, exitf(exitUsage, "cannot read the identity: %v", err)
	}
	identities, err := age.ParseIdentities(bytes.NewReader(keys))
	if err != nil {
		return nil, exitf(exitUsage, "%s holds no private key of age, as `age-keygen` writes it", identityFile)
	}
	plain, err := age.Decrypt(bytes.NewReader(data), identities...)
	if err == nil {
		data, err = io.ReadAll(plain)
	}
	if err != nil {
		return nil, exitf(exitUsage, "cannot decrypt %s: %v", path, err)
	}
	return data, nil
}
