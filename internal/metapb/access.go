package metapb

// Entry returns the credential as a row of the access state.
func (c *Credential) Entry() *AccessEntry {
	return &AccessEntry{Body: &AccessEntry_Credential{Credential: c}}
}

// Entry returns the ACL as a row of the access state.
func (a *Acl) Entry() *AccessEntry { return &AccessEntry{Body: &AccessEntry_Acl{Acl: a}} }

// Entry returns the quota as a row of the access state.
func (q *Quota) Entry() *AccessEntry { return &AccessEntry{Body: &AccessEntry_Quota{Quota: q}} }
