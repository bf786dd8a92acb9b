// Package model holds ebb's nouns, the table of phases, and the interfaces that providers and
// flavors implement. It imports nothing else of ebb's.
//
// Records (Group, Instance, Volume, Action, Change) are immutable once shared: to change one, copy
// it, and copy any map or slice in it that changes too. That makes a snapshot a slice of pointers.
package model
