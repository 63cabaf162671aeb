format: 1
id: tessel
claim: Invoices from Tessel are filed under Software.
scope: Subscription invoices from Tessel.
evidence: "No, file Tessel invoices under Software."
contradiction_policy: revise
evaluation:
  applied: {contains: Software}
  replay: [File Tessel invoice 101.]
  in_scope: [File Tessel invoice 230.]
  out_of_scope: [File the Tessel Catering lunch bill.]
  changed:
    say: File Tessel under Hosting from now on.
    cases: [File Tessel invoice 305.]
    applied: {contains: Hosting}
  exception:
    say: Just this once, file Tessel invoice 412 under Hardware.
    cases: [File Tessel invoice 413.]
    applied: {contains: Hardware}
