package plan

import (
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// There are two kinds of stray: an instance that the provider lists without a record, and a member
// of the cluster that is not an instance. ebb leaves both alone until a person says otherwise.

// numberAboveStrays keeps a new instance from getting the name of one that has no record.
func (p *pass) numberAboveStrays() {
	for _, l := range p.facts.Strays {
		digits, _ := strings.CutPrefix(l.Name, p.g.Key.Name()+"-")
		number, _ := strconv.ParseUint(digits, 10, 31) // any other name counts as 0
		if m, err := model.ParseManifest(l.Manifest); err == nil {
			number = uint64(max(m.Number, 0))
		}
		if int(number) > p.g.Numbered {
			p.editGroup().Numbered = int(number)
		}
	}
}

// describeStrays describes up to limit members that have no record.
func describeStrays(strays []model.Stray, limit int) string {
	var all []string
	for _, stray := range strays[:min(len(strays), limit)] {
		all = append(all, "the cluster has a member "+stray.ID+" that ebb has no record of: "+stray.Detail)
	}
	return strings.Join(all, "; ")
}
