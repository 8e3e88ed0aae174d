- insert:
    - id: dsh-custodian
      name: dsh-custodian
