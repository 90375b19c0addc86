package gateway

func groupAPIs() []api { return nil }
