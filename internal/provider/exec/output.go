package exec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"example.com/ebb/internal/core/model"
)

// parseCreated reads the JSON object that create's output may end with. What comes before it is
// chatter, and so is all of an output in which no line opens an object.
func parseCreated(stdout []byte) (model.Machine, error) {
	text := append([]byte("\n"), bytes.TrimSpace(stdout)...)
	at := bytes.LastIndex(text, []byte("\n{"))
	if at < 0 {
		return model.Machine{}, nil
	}
	var m model.Machine
	err := json.NewDecoder(bytes.NewReader(text[at:])).Decode(&m)
	if err == nil {
		err = errors.Join(checkAddress(m.Address), checkAddress(m.SSHAddress))
	}
	if err != nil {
		return model.Machine{}, fmt.Errorf("cannot read what create printed, %.80q: %w", text[at+1:], err)
	}
	return m, nil
}

// parseListing fails on any line that it cannot read, since skipping one would make an instance
// look lost.
func parseListing(stdout []byte) ([]model.Listed, error) {
	var listed []model.Listed
	seen := map[string]bool{}
	number := 0
	for line := range bytes.Lines(stdout) {
		number++
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		l, err := parseLine(line)
		if err == nil && seen[l.ID] {
			err = errors.New("the id is listed twice")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read line %d that list printed, %.80q: %w", number, line, err)
		}
		seen[l.ID] = true
		listed = append(listed, l)
	}
	return listed, nil
}

func parseLine(line []byte) (model.Listed, error) {
	var said struct {
		ID, Address, Name, Revision, Detail string
		State                               model.Presence
	}
	switch err := json.Unmarshal(line, &said); {
	case err != nil:
		return model.Listed{}, err
	case said.ID == "":
		return model.Listed{}, errors.New(`it has no "id"`)
	case said.State != model.Running && said.State != model.Off && said.State != model.Starting && said.State != model.Unreachable:
		return model.Listed{}, errors.New(`its "state" is not "running", "stopped", "starting" or "unknown"`)
	}
	l := model.Listed{ID: said.ID, Presence: said.State, Address: said.Address, Name: said.Name, Revision: said.Revision, Detail: said.Detail}
	return l, checkAddress(l.Address)
}

// checkAddress refuses what another program could take for an option or for two words.
func checkAddress(address string) error {
	if strings.HasPrefix(address, "-") || strings.ContainsFunc(address, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		return fmt.Errorf("%q is not an address", address)
	}
	return nil
}
