CONFIGURATIONS += conf/gate.yaml
MANUAL_paddock-gate.1 := docs/gate.md
SUMMARY_paddock-gate.1 := sign players in and put them into matches
