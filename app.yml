name: inplace-doctor
